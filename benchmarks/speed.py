"""One cold run, torchrepro and torch's own minifier, side by side, in CPU seconds of the whole process tree.

The cold run is the script, compiled, with no cached graph but a warm precompiled header. torch's minifier is used as
its manual says: both values of TORCHDYNAMO_REPRO_AFTER or else DUMP_AOTI_MINIFIER, the fitting level, `--check-str`,
and a cap. It has a repro if the file that it leaves fails in the case's way in an empty folder. Finished cases are
kept, so a run resumes.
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
from collections import Counter
from pathlib import Path
from typing import Any

import psutil

from benchmarks.corpus import run_case, source_of, tree_seconds

# A script that is still running after this many CPU seconds counts as endless, and has no cold run.
ENDLESS_SECONDS = 200


def variables(folder: Path, **extra: str) -> dict[str, str]:
    return {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"), **extra}


def capped(command: list[str], folder: Path, env: dict[str, str], cap: float) -> tuple[float, bool]:
    """CPU seconds, and whether the command ended by itself within `cap` of them."""
    quiet = subprocess.DEVNULL
    child = psutil.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=folder, env=env)
    while child.status() != psutil.STATUS_ZOMBIE and tree_seconds(child) < cap:
        time.sleep(0.5)
    used = tree_seconds(child)
    for process in [*child.children(recursive=True), child]:
        with contextlib.suppress(psutil.Error):
            process.kill()
    child.wait()
    return round(used, 1), used < cap


def run_script(case: Path, folder: Path, cap: float, **extra: str) -> float:
    """In a copy, as its user would. A project names its entry and its arguments among the case's options."""
    source, arguments = source_of(case), ["script.py"]
    if source.is_dir():
        shutil.copytree(source, folder, dirs_exist_ok=True)
        options = json.loads((case / "case.json").read_text())["options"]
        arguments = [word for word in options if word not in ("--entry", "--")]
    else:
        shutil.copy(source, folder)
    return capped([sys.executable, *arguments], folder, variables(folder, **extra), cap)[0]


def reproduces_alone(file: Path, case: dict[str, Any]) -> bool:
    with tempfile.TemporaryDirectory() as name:
        shutil.copy(file, Path(name, "repro.py"))
        env = variables(Path(name))
        done = subprocess.run([sys.executable, "repro.py"], cwd=name, env=env, capture_output=True, text=True)
    if "signal" in case:
        return done.returncode == -case["signal"]
    return bool(done.returncode and re.search(case.get("error_regex", "AccuracyError"), done.stdout + done.stderr))


def torch_minifier(source: Path, case: dict[str, Any], after: str, phrase: str, cap: float) -> dict[str, Any]:
    level = "4" if case["verdict"] == "accuracy" else "3" if "signal" in case else "2"
    settings = {"TORCHDYNAMO_REPRO_AFTER": after, "TORCHDYNAMO_REPRO_LEVEL": level}
    if after == "aoti":
        settings = {"DUMP_AOTI_MINIFIER": "1", "AOTINDUCTOR_REPRO_LEVEL": level}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds = run_script(source, folder, cap, **settings)
        if not (launchers := sorted(folder.rglob("minifier_launcher.py"))):
            return {"cpu_seconds": round(seconds), "outcome": "captured nothing"}
        check = ["minify", "--check-str", phrase] if phrase and after != "dynamo" else []
        command = [sys.executable, str(launchers[-1]), *check]
        more, finished = capped(command, folder, variables(folder), cap - seconds)
        result: dict[str, Any] = {"cpu_seconds": round(seconds + more), "finished": finished}
        if not (folder / "repro.py").exists():
            return result | {"outcome": "no file"}
        if after == "aoti":  # Its file loads a program from here, by a path that no other machine has.
            shutil.rmtree(folder / "torch_compile_debug")
        outcome = "repro" if reproduces_alone(folder / "repro.py", case) else "no file that reproduces"
        lines = [line.strip() for line in (folder / "repro.py").read_text().splitlines()]
        return result | {"outcome": outcome, "lines": sum(bool(line) and line[0] != "#" for line in lines)}


def measure(folder: Path, out: Path, cap: float, explain: bool, judge: Path | None) -> dict[str, Any]:
    case = json.loads((folder / "case.json").read_text())
    with tempfile.TemporaryDirectory() as name:
        cold = run_script(folder, Path(name), ENDLESS_SECONDS)
    ours = run_case(folder, out / folder.name, [], explain, judge)
    report = json.loads((out / folder.name / "report.json").read_text())
    phrase = max(re.findall(r"[A-Za-z ]{8,}", (report.get("error") or {}).get("message", "")), key=len, default="")
    places = ["aoti"] if "frontend" in case else ["dynamo", "aot"]
    theirs = {}
    for after in places if cap else ():
        theirs[after] = tried = torch_minifier(folder, case, after, phrase.strip(), cap)
        if tried["outcome"] == "repro" and tried["finished"]:
            cap = tried["cpu_seconds"]  # Only its cheapest way counts.
    steps = {name: seconds for name, seconds in report["step_seconds"].items() if name != "explain"}
    cold_runs = ours["cpu_seconds"] / cold if cold < ENDLESS_SECONDS else None
    return ours | {"stage": case.get("stage"), "cold": cold, "cold_runs": cold_runs, "steps": steps, "theirs": theirs}


def share_of_torchs(result: dict[str, Any]) -> float | None:
    """Against its cheapest way to a repro, as if the user had known which to choose."""
    ended = [t["cpu_seconds"] for t in result["theirs"].values() if t["outcome"] == "repro" and t["finished"]]
    return result["cpu_seconds"] / min(ended) if ended else None


def _cost(results: list[dict[str, Any]]) -> str:
    ratios = [r["cold_runs"] for r in results]
    return f"median {statistics.median(ratios):.1f} cold runs, at most {max(ratios):.1f}"


def _profile(marks: dict[str, float]) -> dict[str, float]:
    search = marks["searched"] - marks["verdict"]
    return {
        "importing": marks["imported"],
        "to the verdict": marks["verdict"],
        "searching": search,
        "verifying": marks["repro"] - marks["searched"],
        "all but the search": marks["repro"] - search,
        "all but the way from the first size to the last": marks["repro"] - (marks["smallest"] - marks["opened"]),
    }


def summarise(results: list[dict[str, Any]]) -> None:
    if in_graphs := [r for r in results if r["stage"] == "inductor" and r["cold_runs"]]:
        probes = statistics.median(r["probes"] for r in in_graphs)
        print(f"{len(in_graphs)} faults of Inductor: {_cost(in_graphs)}, median {probes} probes")
    if timed := [r for r in results if r["cold_runs"]]:
        print(f"all {len(timed)}: {_cost(timed)}, of a median {statistics.median(r['cold'] for r in timed):.1f} s")
        for name in (profiles := [_profile(r["marks"]) for r in timed])[0]:
            ratios = [own[name] / r["cold"] for own, r in zip(profiles, timed, strict=True)]
            seconds = statistics.median(own[name] for own in profiles)
            print(
                f"  {name}: median {seconds:.1f} s, {statistics.median(ratios):.2f} cold runs, most {max(ratios):.1f}"
            )
    if shares := [(share, r) for r in results if (share := share_of_torchs(r))]:
        floor = statistics.median(
            own * _profile(r["marks"])["all but the search"] / r["cpu_seconds"] for own, r in shares
        )
        share = statistics.median(own for own, _ in shares)
        print(f"{len(shares)} that torch's minifier solves: median {share:.2f} of its time, {floor:.2f} with no search")
    if ratios := [r["explain_seconds"] / r["cold"] for r in results if r["explain_seconds"] and r["cold_runs"]]:
        print(f"the explanation: median {statistics.median(ratios):.1f} cold runs")
    total = sum((Counter(r["steps"]) for r in results), Counter[str]())
    print("wall time by step:", ", ".join(f"{name} {part / total.total():.0%}" for name, part in total.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="by default, each crash or accuracy case")
    parser.add_argument("--out", type=Path, default=Path("build/speed"), help="corpus.py can resume from it")
    parser.add_argument("--cap", type=float, default=900, help="CPU seconds for torch's minifier; 0 leaves it out")
    parser.add_argument("--explain", action="store_true", help="go on after the repro, and time that apart")
    parser.add_argument("--judge", type=Path, help="by default, judge.py in the corpus")
    arguments = parser.parse_args()
    corpus, out = arguments.corpus.resolve(), arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    folders = [corpus / name for name in arguments.cases] or [
        path.parent
        for path in sorted(corpus.glob("*/case.json"))
        if json.loads(path.read_text())["verdict"] in ("crash", "accuracy")
    ]
    results = []
    for folder in folders:
        if not (kept := out / f"{folder.name}.json").exists():
            kept.write_text(json.dumps(measure(folder, out, arguments.cap, arguments.explain, arguments.judge)))
        results.append(r := json.loads(kept.read_text()))
        cost = f"{r['cold_runs']:.1f} cold runs of {r['cold']} s" if r["cold_runs"] else "the script is endless"
        print(f"{r['case']}: {r['cpu_seconds']} s, {cost}, {r['probes']} probes, {r.get('lines')} lines", flush=True)
        for after, theirs in r["theirs"].items():
            print(f"  torch's minifier after {after}: {theirs}")
    summarise(results)


if __name__ == "__main__":
    main()
