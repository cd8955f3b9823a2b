"""A job on a warm worker beside one cold run, in CPU seconds of the worker's whole process tree.

The worker is that of `torchrepro serve`, with one slot, its toolchain built and its spare warm. A job is counted from
its upload to its end, with no explanation. Warming the spare is paid before each job, and is shown apart.
"""

import argparse
import ctypes
import json
import shlex
import statistics
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.corpus import source_of, tree_seconds
from benchmarks.speed import ENDLESS_SECONDS, run_script
from tests.service.deployment import Deployment, Part
from torchrepro.client import Client
from torchrepro_worker.toolchains.builder import TIME_LIMIT

PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Measurement:
    cold: float
    job: float
    warming: float
    wall: float
    verified: bool
    spare_mib: float


def adopt_orphans() -> None:
    """bubblewrap does not wait for a sandbox's first process, which has the time of all the others on its account."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("This process cannot adopt orphans, so a sandbox's time would be lost.")


def spent(serve: Part, slot: psutil.Process) -> float:
    """CPU seconds of the slot and of its sandboxes that have ended, without the spare that it has now."""
    orphans = [child for child in psutil.Process().children() if child.pid != serve.process.pid]
    return float(sum(slot.cpu_times()[:4])) + sum(map(tree_seconds, orphans))


def options_of(case: Path) -> dict[str, Any]:
    words = json.loads((case / "case.json").read_text()).get("options", [])
    end = words.index("--") if "--" in words else len(words)
    named = {flag.removeprefix("--"): value for flag, value in zip(words[:end:2], words[1:end:2], strict=True)}
    return named | {"args": shlex.join(words[end + 1 :])}


def measure(case: Path, serve: Part, client: Client) -> Measurement:
    engine = serve.warm_spare(TIME_LIMIT)
    with tempfile.TemporaryDirectory() as name:
        cold = run_script(case, Path(name), ENDLESS_SECONDS)
    slot, *spare = serve.workers()
    memory = sum(process.memory_full_info().pss for process in spare)
    warming, before, began = sum(map(tree_seconds, slot.children())), spent(serve, slot), time.monotonic()
    job = client.wait(client.submit(source_of(case), reuse=False, explain=False, **options_of(case)))
    wall, seconds = time.monotonic() - began, spent(serve, slot) - before - warming
    if engine.is_running() or f"job={job.id} takes the spare" not in serve.log:
        raise RuntimeError(f"{case.name} did not run in the spare. The service's log:\n{serve.log}")
    verified = bool(job.report and job.report.repro and job.report.repro.verified)
    return Measurement(cold, seconds, warming, wall, verified, memory / 2**20)


def describe(m: Measurement) -> str:
    cost = f"{m.job / m.cold:.2f} cold runs of {m.cold} s" if m.cold < ENDLESS_SECONDS else "the script is endless"
    repro = "verified" if m.verified else "no verified repro"
    return f"{m.job:.1f} s, {cost}, {m.wall:.1f} s of wall time, {repro}; warming took {m.warming:.1f} s before it"


def summarise(results: list[Measurement]) -> None:
    if ended := [m for m in results if m.cold < ENDLESS_SECONDS]:
        ratios, with_warming = [m.job / m.cold for m in ended], [(m.job + m.warming) / m.cold for m in ended]
        print(f"median {statistics.median(ratios):.2f} cold runs, at most {max(ratios):.2f}")
        print(f"with the warming: median {statistics.median(with_warming):.2f} cold runs")
    print(f"{sum(m.verified for m in results)} of {len(results)} verified")
    print(f"a waiting spare: {statistics.median(m.spare_mib for m in results):.0f} MiB (proportional set size)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("cases", nargs="+", metavar="CASE")
    arguments = parser.parse_args()
    adopt_orphans()
    results = []
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(Path(folder), engine_script="")) as service:
        serve = service.serve()
        with Client(service.url, token=service.token) as client:
            for name in arguments.cases:
                results.append(measure(arguments.corpus.resolve() / name, serve, client))
                print(f"{name}: {describe(results[-1])}", flush=True)
    summarise(results)


if __name__ == "__main__":
    main()
