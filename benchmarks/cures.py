"""Cures each fault of a corpus, and checks its patch from outside: on a clean copy, with git and plain `python`.

The unpatched script runs first, on an empty cache. That gives the cost of a cold run, and leaves the cache on which the
patch must work. Nothing turns export off, so there the printed numbers have no reference.
A case that already has a result in the output folder is not run again.
"""

import argparse
import json
import math
import os
import re
import resource
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.corpus import source_of, tree_seconds

FAULTS = ("crash", "hang", "memory", "accuracy", "recompile", "slow")
Result = dict[str, Any]
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*(?:e[+-]?\d+)?|inf|nan)(?![\d.]* ?m?s\b)")
"""Not a time."""
_PLAIN_SECONDS = 150


def job(source: Path, out: Path, options: dict[str, Any], python: Path, engine: str = sys.executable) -> Result:
    """The report, with the CPU seconds up to the repro and after it. As for a known bug, only the cure follows it."""
    shutil.rmtree(out, ignore_errors=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, Path(f"{out}.log").open("w") as log:
        (known := Path(scratch, "known.json")).write_text('{"is_explained": true}')
        (work := Path(scratch, "work")).mkdir()
        spec = {"input": source, "out": out, "work": work, "python": python, "options": options}
        spec["access"] = {"writable": shlex.split(os.environ.get("BENCHMARK_WRITABLE", ""))}
        spec |= {"known": known} if options.get("explain", True) else {}
        (file := Path(scratch, "spec.json")).write_text(json.dumps(spec, default=str))
        running, first = psutil.Popen([engine, "-P", "-m", "torchrepro_minify", file], stdout=log, stderr=log), None
        while running.status() != psutil.STATUS_ZOMBIE:
            first = first or ((out / "repro.py").exists() and tree_seconds(running))
            time.sleep(0.2)
        total = tree_seconds(running)
        running.wait()
    report = json.loads(file.read_text()) if (file := out / "report.json").exists() else {"verdict": "no report"}
    return report | {"repro seconds": round(first or total, 1), "cure seconds": round(total - (first or total), 1)}


def patched_copy(source: Path, patch: Path, folder: Path) -> Path:
    """The copy's folder. A lone script brings the modules beside it."""
    shutil.copytree(source if source.is_dir() else source.parent, folder, copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)
    subprocess.run(["git", "apply", patch], cwd=folder, check=True)
    return folder


class Plain(NamedTuple):
    status: int | None
    printed: str
    errors: str
    seconds: float

    def distance(self, other: "Plain") -> float:
        """The largest relative difference of the numbers that both printed."""
        ours, theirs = (_NUMBER.findall(run.printed) for run in (self, other))
        if len(ours) != len(theirs) and None not in (self.status, other.status):
            return math.inf
        pairs = [(float(a), float(b)) for a, b in list(zip(ours, theirs, strict=False))[:200] if a != b]
        gaps = [abs(a - b) / max(abs(a), abs(b), 0.05) for a, b in pairs]
        return max((gap if math.isfinite(gap) else math.inf for gap in gaps), default=0)


def _plain(words: list[str], folder: Path, python: Path, **variables: str) -> Plain:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = ["timeout", str(_PLAIN_SECONDS), python, "-u", *words]
    run = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return Plain(None if run.returncode == 124 else run.returncode, run.stdout, run.stderr, seconds)


def _from_outside(source: Path, words: list[str], patch: Path, python: Path) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        cache = {"TORCHINDUCTOR_CACHE_DIR": f"{scratch}/cache"}
        copy = patched_copy(source, patch, Path(scratch, "copy"))
        subprocess.run(["git", "apply", "--reverse", patch], cwd=copy, check=True)
        faulty, eager = _plain(words, copy, python, **cache), _plain(words, copy, python, TORCHDYNAMO_DISABLE="1")
        subprocess.run(["git", "apply", patch], cwd=copy, check=True)
        cured = _plain(words, copy, python, **cache)
    return {
        "ends as eager": cured.status == eager.status and "recompile_limit" not in cured.errors,
        "distance": {"faulty": faulty.distance(eager), "cured": cured.distance(eager)},
        "cold seconds": round(max(faulty.seconds, cured.seconds), 1),
    }


def _run_case(case: Path, out: Path, python: Path, budget: int) -> Result:
    given, source = json.loads((case / "case.json").read_text()).get("options", []), source_of(case)
    entry = given[given.index("--entry") + 1] if "--entry" in given else None
    arguments = given[given.index("--") + 1 :] if "--" in given else []
    report = job(source, out, {"entry": entry, "args": shlex.join(arguments), "budget": budget}, python)
    result = {name: report.get(name) for name in ("verdict", "stage", "cure", "cause", "repro seconds", "cure seconds")}
    if (patch := out / "fix.patch").exists():
        result |= _from_outside(source, [entry or source.name, *arguments], patch, python)
    return result


def is_verified(result: Result) -> bool:
    return bool(result["cure"] and result["cure"]["verified"])


def keeps_its_graphs(result: Result) -> bool:
    graphs = result["cure"]["graphs"] if is_verified(result) else {}
    return graphs.get("cured") is not None and graphs["cured"] == graphs["compiled"]


def _row(name: str, result: Result) -> str:
    if not is_verified(result):
        return f"{name:20} no verified patch"
    graphs, distance = result["cure"]["graphs"], result["distance"]
    return (
        f"{name:20} graphs {graphs['compiled']} -> {graphs['cured']}; ends as eager: {result['ends as eager']}; "
        f"printed numbers off by {distance['faulty']:.2g} -> {distance['cured']:.2g}; "
        f"{result['cure seconds'] / result['cold seconds']:.1f} cold runs. {result['cure']['description']}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--out", type=Path, default=Path("build/cures"))
    parser.add_argument("--python", type=Path, default=sys.executable)
    parser.add_argument("--budget", type=int, default=600)
    given = parser.parse_args()
    corpus, out, results = given.corpus.resolve(), given.out.resolve(), []
    labels = {path.parent.name: json.loads(path.read_text()) for path in sorted(corpus.glob("*/case.json"))}
    for name in given.cases or [name for name, label in labels.items() if label["verdict"] in FAULTS]:
        if not (kept := out / f"{name}.json").exists():
            kept.write_text(json.dumps(_run_case(corpus / name, out / name, given.python, given.budget)))
        results.append(json.loads(kept.read_text()))
        print(_row(name, results[-1]), flush=True)
    cured, in_a_graph = list(filter(is_verified, results)), [own for own in results if own["stage"] != "dynamo"]
    cost = statistics.median([own["cure seconds"] / own["cold seconds"] for own in cured] or [math.nan])
    print(f"{len(cured)} of {len(results)} verified, at a median of {cost:.2f} cold runs")
    print(f"{sum(map(keeps_its_graphs, in_a_graph))} of the {len(in_a_graph)} in a graph keep their number of graphs")


if __name__ == "__main__":
    main()
