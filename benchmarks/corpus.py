"""Runs corpus cases through the product and the corpus's own judge.

A case that already has a result in the output folder is not run again, so an interrupted run resumes.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

COLUMNS = ("case", "verdict", "solved", "small", "lines", "ops", "probes", "cpu_seconds")


def cpu_seconds(command: list[str], log: Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> float:
    """Of the whole process tree."""
    with log.open("w") as output:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=cwd, env=env)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return round(usage.ru_utime + usage.ru_stime, 1)


def run_case(case: Path, out: Path, extra: list[str], judge: Path | None = None) -> dict[str, Any]:
    shutil.rmtree(out, ignore_errors=True)
    source = case / "project" if (case / "project").is_dir() else case / "script.py"
    options = json.loads((case / "case.json").read_text()).get("options", [])
    command = [
        str(Path(sys.executable).with_name("torchrepro")),
        "run",
        str(source),
        "--out",
        str(out),
        *extra,
        *options,
    ]
    seconds = cpu_seconds(command, out.with_suffix(".log"))
    judging = [sys.executable, str(judge or case.parent / "judge.py"), str(case), str(out), sys.executable]
    judged = json.loads(subprocess.run(judging, capture_output=True, text=True, check=False).stdout)
    report = json.loads((out / "report.json").read_text()) if (out / "report.json").exists() else {}
    return judged | {"cpu_seconds": seconds} | {name: report.get(name) for name in ("verdict", "probes", "fingerprint")}


def row(result: dict[str, Any]) -> str:
    cells = [
        {True: "yes", False: "no"}[v] if isinstance(v := result.get(name, ""), bool) else str(v) for name in COLUMNS
    ]
    return f"{cells[0]:24}{cells[1]:14}" + "".join(f"{cell:>8}" for cell in cells[2:-1]) + f"{cells[-1]:>13}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--out", type=Path, default=Path("build/corpus"))
    parser.add_argument("--options", default="--no-explain", help="for `torchrepro run`, as --options='--route source'")
    parser.add_argument("--judge", type=Path, help="by default, judge.py in the corpus")
    parser.add_argument("--again", action="store_true", help="run the cases that have a result too")
    arguments = parser.parse_args()
    corpus, out = arguments.corpus.resolve(), arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    print(row({name: name for name in COLUMNS}), flush=True)
    results = []
    for name in arguments.cases or sorted(path.parent.name for path in corpus.glob("*/case.json")):
        kept = out / f"{name}.json"
        if arguments.again or not kept.exists():
            kept.write_text(
                json.dumps(run_case(corpus / name, out / name, shlex.split(arguments.options), arguments.judge))
            )
        results.append(json.loads(kept.read_text()))
        print(row(results[-1]), *results[-1]["faults"], sep="  ", flush=True)
    solved = sum(result["solved"] for result in results)
    small = [result["small"] for result in results if "small" in result]
    print(f"{solved} of {len(results)} solved; {sum(small)} of {len(small)} repros small")
    return int(solved < len(results))


if __name__ == "__main__":
    sys.exit(main())
