"""One cold run, torchrepro and torch's own minifier, side by side, in CPU seconds of the whole process tree.

The cold run is the script, compiled, with no cached graph but a warm precompiled header. torch's minifier is used as
its manual says: both values of TORCHDYNAMO_REPRO_AFTER, the fitting level, `--check-str`, and a cap. It has a repro if
the file that it leaves fails in the case's way in an empty folder. Finished cases are kept, so a run resumes.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.corpus import cpu_seconds, run_case


def variables(folder: Path, **extra: str) -> dict[str, str]:
    return {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), **extra}


def capped(command: list[str], folder: Path, env: dict[str, str], cap: float) -> tuple[float, bool, str]:
    """CPU seconds, whether the command ended by itself within `cap` of them, and its output."""
    with (folder / "output").open("w+", errors="replace") as output:
        child = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=folder, env=env)
        used, tree = 0.0, [child]
        while child.status() != psutil.STATUS_ZOMBIE and used < cap:
            time.sleep(0.5)
            with contextlib.suppress(psutil.Error):
                tree = [child, *child.children(recursive=True)]
                used = sum(sum(process.cpu_times()[:4]) for process in tree)
        for process in tree:
            with contextlib.suppress(psutil.Error):
                process.kill()
        child.wait()
        output.seek(0)
        return used, used < cap, output.read()


def reproduces_alone(file: Path, case: dict[str, Any]) -> bool:
    with tempfile.TemporaryDirectory() as name:
        shutil.copy(file, Path(name, "repro.py"))
        env = variables(Path(name))
        done = subprocess.run([sys.executable, "repro.py"], cwd=name, env=env, capture_output=True, text=True)
    if "signal" in case:
        return done.returncode == -case["signal"]
    return bool(done.returncode and re.search(case.get("error_regex", "AccuracyError"), done.stdout + done.stderr))


def torch_minifier(script: Path, case: dict[str, Any], after: str, phrase: str, cap: float) -> dict[str, Any]:
    level = "4" if case["verdict"] == "accuracy" else "3" if "signal" in case else "2"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = variables(folder, TORCHDYNAMO_REPRO_AFTER=after, TORCHDYNAMO_REPRO_LEVEL=level)
        seconds, finished, _ = capped([sys.executable, str(script)], folder, env, cap)
        if not (launchers := sorted(folder.rglob("minifier_launcher.py"))):
            return {"cpu_seconds": round(seconds), "outcome": "captured nothing"}
        check = ["minify", "--check-str", phrase] if phrase and after == "aot" else []
        more, finished, _ = capped(
            [sys.executable, str(launchers[-1]), *check], folder, variables(folder), cap - seconds
        )
        result: dict[str, Any] = {"cpu_seconds": round(seconds + more), "finished": finished}
        if not (folder / "repro.py").exists() or not reproduces_alone(folder / "repro.py", case):
            return result | {"outcome": "no file that reproduces"}
        lines = [line.strip() for line in (folder / "repro.py").read_text().splitlines()]
        return result | {"outcome": "repro", "lines": sum(bool(line) and line[0] != "#" for line in lines)}


def measure(folder: Path, out: Path, cap: float) -> dict[str, Any]:
    case, script = json.loads((folder / "case.json").read_text()), folder / "script.py"
    with tempfile.TemporaryDirectory() as name:
        cold = cpu_seconds([sys.executable, str(script)], Path(name, "log"), Path(name), variables(Path(name)))
    ours = run_case(folder, out / folder.name, ["--no-explain"])
    report = json.loads((out / folder.name / "report.json").read_text())
    phrase = max(re.findall(r"[A-Za-z ]{8,}", (report.get("error") or {}).get("message", "")), key=len, default="")
    theirs = {after: torch_minifier(script, case, after, phrase.strip(), cap) for after in ("dynamo", "aot") if cap}
    return ours | {"stage": case.get("stage"), "cold": cold, "steps": report["step_seconds"], "theirs": theirs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default, each crash or accuracy case of one file")
    parser.add_argument("--out", type=Path, default=Path("build/speed"))
    parser.add_argument("--cap", type=float, default=900, help="CPU seconds for torch's minifier; 0 leaves it out")
    arguments = parser.parse_args()
    corpus, out = arguments.corpus.resolve(), arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    folders = [corpus / name for name in arguments.cases] or [
        path.parent
        for path in sorted(corpus.glob("*/script.py"))
        if json.loads(path.with_name("case.json").read_text())["verdict"] in ("crash", "accuracy")
    ]
    results = []
    for folder in folders:
        if not (kept := out / f"{folder.name}.json").exists():
            kept.write_text(json.dumps(measure(folder, out, arguments.cap)))
        results.append(r := json.loads(kept.read_text()))
        ratio = r["cpu_seconds"] / r["cold"]
        print(f"{r['case']}: cold {r['cold']} s; ours {r['cpu_seconds']} s = {ratio:.1f} cold runs,", end=" ")
        print(
            f"{r['probes']} probes, {r.get('lines')} lines\n  wall by step: {r['steps']}\n  torch: {r['theirs']}",
            flush=True,
        )
    if ratios := [r["cpu_seconds"] / r["cold"] for r in results if r["stage"] != "dynamo"]:
        print(f"faults in a graph: median {statistics.median(ratios):.1f} cold runs, at most {max(ratios):.1f}")
    print(f"median probes: {statistics.median(r['probes'] for r in results)}")


if __name__ == "__main__":
    main()
