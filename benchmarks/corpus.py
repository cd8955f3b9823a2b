"""Runs corpus cases through the product and the corpus's own judge.

A case that already has a result in the output folder is not run again, so an interrupted run resumes.
"""

import argparse
import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import psutil

COLUMNS = ("case", "verdict", "solved", "small", "lines", "ops", "probes", "cpu_seconds")
_MARKS = {
    "imported": b"Running the script as it is",
    "verdict": b"Diagnosing",
    "opened": b"Shrinking",
    "searched": b"Verifying",
}
"""What the job's progress says once it has got so far."""
_SIZE = re.compile(rb"Shrinking: (\d+ ops?, \d+ lines?)")


def tree_seconds(process: psutil.Process) -> float:
    """CPU seconds of a process, of its live descendants, and of all that they have waited for."""
    total = 0.0
    for member in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += sum(member.cpu_times()[:4])
    return total


def job_seconds(command: list[str], out: Path, users_cache: Path | None = None) -> dict[str, float]:
    """Up to each of `_MARKS`, to the `smallest` size, the `repro` and the `end`. By default the user has no cache."""
    seconds: dict[str, float] = {}
    size: list[bytes] = []
    with out.with_suffix(".log").open("w") as log, tempfile.TemporaryDirectory() as empty:
        env = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(users_cache or empty)}
        job = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
        while job.status() != psutil.STATUS_ZOMBIE:
            said = Path(log.name).read_bytes()
            reached = {name: words in said for name, words in _MARKS.items()} | {"repro": (out / "repro.py").exists()}
            seconds |= {name: tree_seconds(job) for name in reached if reached[name] and name not in seconds}
            if (newest := _SIZE.findall(said)[-1:]) != size:
                size, seconds["smallest"] = newest, tree_seconds(job)
            time.sleep(0.1)
        total = tree_seconds(job)
        job.wait()
    return {name: round(seconds.get(name, total), 1) for name in (*_MARKS, "smallest", "repro", "end")}


def source_of(case: Path) -> Path:
    return case / "project" if (case / "project").is_dir() else next(case.glob("script.*"))


def trace_of(case: Path, folder: Path, python: str) -> Path:
    """The TORCH_TRACE folder that a plain run of the case's script leaves."""
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"TORCH_TRACE": str(folder), "TORCHINDUCTOR_CACHE_DIR": scratch}
        subprocess.run([python, source_of(case)], cwd=scratch, env=env, capture_output=True, check=False)
    return folder


def run_case(
    case: Path,
    out: Path,
    extra: list[str],
    explain: bool = False,
    judge: Path | None = None,
    python: str = sys.executable,
    from_trace: bool = False,
) -> dict[str, Any]:
    shutil.rmtree(out, ignore_errors=True)
    options = [*extra, "--python", python, *json.loads((case / "case.json").read_text()).get("options", [])]
    source = trace_of(case, out.with_suffix(".trace"), python) if from_trace else source_of(case)
    command = [str(Path(sys.executable).with_name("torchrepro")), "run", str(source), "--out", str(out)]
    marks = job_seconds([*command, *([] if explain else ["--no-explain"]), *options], out)
    judging = [sys.executable, str(judge or case.parent / "judge.py"), str(case), str(out), python]
    judged = json.loads(subprocess.run(judging, capture_output=True, text=True, check=False).stdout)
    report = json.loads((out / "report.json").read_text()) if (out / "report.json").exists() else {}
    fields = {name: report.get(name) for name in ("verdict", "probes", "fingerprint")}
    after = round(marks["end"] - marks["repro"], 1) if explain else None
    times = {"marks": marks, "cpu_seconds": marks["repro"], "explain_seconds": after}
    return judged | fields | times


def row(result: dict[str, Any]) -> str:
    cells = [
        {True: "yes", False: "no"}[v] if isinstance(v := result.get(name, ""), bool) else str(v) for name in COLUMNS
    ]
    return f"{cells[0]:24}{cells[1]:14}" + "".join(f"{cell:>8}" for cell in cells[2:-1]) + f"{cells[-1]:>13}"


def summarise(results: list[dict[str, Any]]) -> None:
    small = [result["small"] for result in results if "small" in result]
    solved = sum(result["solved"] for result in results)
    print(f"{solved} of {len(results)} solved; {sum(small)} of {len(small)} repros small")
    bugs = defaultdict(list)
    for result in results:
        if result["fingerprint"]:
            bugs[result["fingerprint"]].append(result["case"])
    print("sharing a fingerprint:", [cases for cases in bugs.values() if len(cases) > 1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--out", type=Path, default=Path("build/corpus"))
    parser.add_argument("--options", default="", help="for `torchrepro run`, as --options='--route source'")
    parser.add_argument("--explain", action="store_true", help="go on after the repro, to its cure and ablation")
    parser.add_argument("--judge", type=Path, help="by default, judge.py in the corpus")
    parser.add_argument("--python", default=sys.executable, help="another torch, for the job and the judge")
    parser.add_argument("--from-trace", action="store_true", help="give the job the script's TORCH_TRACE alone")
    parser.add_argument("--again", action="store_true", help="run the cases that have a result too")
    arguments = parser.parse_args()
    corpus, out = arguments.corpus.resolve(), arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    print(row({name: name for name in COLUMNS}), flush=True)
    results = []
    for_cpus = [path for path in corpus.glob("*/case.json") if json.loads(path.read_text()).get("device") != "cuda"]
    for name in arguments.cases or sorted(path.parent.name for path in for_cpus):
        kept = out / f"{name}.json"
        if arguments.again or not kept.exists():
            extra = shlex.split(arguments.options)
            how = arguments.explain, arguments.judge, arguments.python, arguments.from_trace
            kept.write_text(json.dumps(run_case(corpus / name, out / name, extra, *how)))
        results.append(json.loads(kept.read_text()))
        print(row(results[-1]), *results[-1]["faults"], sep="  ", flush=True)
    summarise(results)
    return int(not all(result["solved"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
