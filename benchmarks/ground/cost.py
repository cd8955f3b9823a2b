"""What a `healthy` verdict on each recipe costs, in cold runs: with no cache of the user's, and with the cold run's.

Finished recipes are kept, so a run resumes.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.corpus import job_seconds
from benchmarks.ground.__main__ import SETTINGS, Result, kept
from benchmarks.ground.biting import Setting
from benchmarks.speed import capped, variables

_LONGEST_SECONDS = 600


def _job(setting: Setting, out: Path, users_cache: Path | None) -> float:
    shutil.rmtree(out, ignore_errors=True)
    run = [str(Path(sys.executable).with_name("torchrepro")), "run", str(setting.script), "--out", str(out)]
    seconds = job_seconds([*run, "--", *setting.arguments], out, users_cache)["end"]
    if (verdict := json.loads((out / "report.json").read_text())["verdict"]) != "healthy":
        raise RuntimeError(f"{setting.name} is {verdict}.")
    return seconds


def _measured(setting: Setting, out: Path) -> Result:
    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), [sys.executable, str(setting.script), *setting.arguments]
        cold = capped(command, folder, variables(folder), _LONGEST_SECONDS)[0]
        job = _job(setting, out / setting.recipe, None)
        return {"cold": cold, "job": job, "warm": _job(setting, out / f"{setting.recipe}-warm", folder / "cache")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), default="build/cost")
    out, results = parser.parse_args().out, []
    for setting in {setting.recipe: setting for setting in reversed(SETTINGS)}.values():
        results.append(r := kept(out / f"{setting.recipe}.json", partial(_measured, setting, out)))
        ratios = (
            f"{r['job'] / r['cold']:.2f} cold runs of {r['cold']} s, and {r['warm'] / r['cold']:.2f} with its cache"
        )
        print(f"{setting.name}: {ratios}", flush=True)
    empty, warm = (statistics.median(r[name] / r["cold"] for r in results) for name in ("job", "warm"))
    print(f"median {empty:.2f} cold runs, and {warm:.2f} with the user's cache")


if __name__ == "__main__":
    main()
