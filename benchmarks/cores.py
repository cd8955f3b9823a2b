"""The wall time of `torchrepro run --no-explain`, from its start to its end, on one core and on more.

The floor is the job on more cores, had its search taken one core's time divided among them without any loss.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.corpus import source_of

_SAID = "{:.2f} times, for {:.2f} times the CPU; the floor is {:.2f}"


def timed(case: Path, cores: int) -> tuple[float, float, float]:
    """Seconds on the clock, of CPU, and on the clock in the search."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    options = json.loads((case / "case.json").read_text()).get("options", [])
    with tempfile.TemporaryDirectory() as out:
        job = [str(Path(sys.executable).with_name("torchrepro")), "run", str(source_of(case)), "--out", out]
        began, used = time.monotonic(), sum(os.times()[2:4])
        subprocess.run(["taskset", "--cpu-list", allowed, *job, "--no-explain", *options], capture_output=True)
        seconds, report = time.monotonic() - began, json.loads(Path(out, "report.json").read_text())
    if not (report["repro"] and report["repro"]["verified"]):
        raise RuntimeError(f"{case.name} gave no verified repro on {cores} cores.")
    return seconds, sum(os.times()[2:4]) - used, sum(map(report["step_seconds"].get, ("capture", "reduce")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("cases", nargs="+", metavar="CASE")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)), help="by default, all")
    arguments = parser.parse_args()
    ratios = []
    for name in arguments.cases:
        one, alone, whole_search = timed(arguments.corpus / name, 1)
        more, together, search = timed(arguments.corpus / name, arguments.cores)
        ratios.append((more / one, together / alone, (more - search + whole_search / arguments.cores) / one))
        print(
            f"{name}: {one:.0f} s on one core, {more:.0f} s on {arguments.cores}: {_SAID.format(*ratios[-1])}",
            flush=True,
        )
    print("median", _SAID.format(*map(statistics.median, zip(*ratios, strict=True))))


if __name__ == "__main__":
    main()
