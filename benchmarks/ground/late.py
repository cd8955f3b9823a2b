"""The watch on the proving ground: how soon it catches a mutant that comes late, and that it leaves sound runs alone.

It takes the mutants that `benchmarks.ground` has drawn for the seed, and of those the ones that give wrong numbers in
a compiled graph. Results are kept, so a later command goes on where this one stopped.
"""

import argparse
import json
import os
import random
import statistics
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks.cures import job
from benchmarks.ground.__main__ import SETTINGS, Result, kept
from benchmarks.ground.biting import HERE, Setting
from benchmarks.ground.broken import BrokenTorch
from benchmarks.ground.mutants import Mutant

_BEGINS = range(300, 1000)
_FOLDERS = [HERE.parents[1] / name for name in (".", "minify", "watch")]
_VARIABLES = {"PYTHONPATH": os.pathsep.join(map(str, _FOLDERS)), "OMP_NUM_THREADS": "1"}
"""A second thread would spin while other work has its core."""
_PATIENCE = 1000
"""Steps after which a mutant counts as missed."""


def _run(setting: Setting, broken: BrokenTorch, steps: int, *more: str | Path, ranks: int = 1) -> Result:
    words = [setting.script, *setting.arguments, "--steps", str(steps), *more]
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"] * (ranks > 1)
    done = broken.run(*launcher, HERE / "watched.py", *words, **_VARIABLES)
    # A rank that has a capture ends at once, and takes the other with it.
    said = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"step"')]
    return max(said, key=lambda own: len(own["captures"])) if said else {"error": done.stderr.strip()[-600:]}


def _caught(
    name: str, setting: Setting, mutant: Mutant, broken: BrokenTorch, out: Path, given: argparse.Namespace
) -> Result:
    on = random.Random(name).choice(_BEGINS)
    switch = ["--mutant", json.dumps(asdict(mutant)), "--on", str(on), "--captures", out / "captures"]
    switch += ["--overhead", str(given.overhead)]
    found = _run(setting, broken, on + _PATIENCE, *switch, ranks=given.ranks) | {"on": on}
    if not found.get("captures"):
        return found
    if (delay := found["step"] - on) < 0:
        return found | {"error": "a false alarm"}
    if given.no_repros:
        return found | {"delay": delay}
    with broken.having(mutant):
        job(Path(found["captures"][0]), out / "job", {"explain": False}, broken.python)
        fails = (repro := out / "job" / "repro.py").exists() and broken.run(repro).returncode != 0
    return found | {"delay": delay, "right": fails and broken.run(repro).returncode == 0}


def _mutants(given: argparse.Namespace, broken: BrokenTorch) -> None:
    results = []
    for number in given.numbers or range(given.count):
        name = f"{given.seed}-{number}"
        drawn = json.loads((given.out / "mutants" / f"{name}.json").read_text())
        setting, mutant, out = (
            Setting(**drawn["setting"]),
            Mutant(**drawn["mutant"]),
            given.out / f"late-{given.overhead:g}-{given.ranks}" / name,
        )
        if not (drawn["bite"].startswith("crash") or setting.recipe == "package" or "_dynamo" in mutant.file):
            results.append(
                found := kept(out.with_suffix(".json"), partial(_caught, name, setting, mutant, broken, out, given))
            )
            print(name, setting.name, {key: found[key] for key in ("delay", "right", "error") if key in found})
    delays = [result["delay"] for result in results if "delay" in result]
    print(f"{len(delays)} of {len(results)} caught, after a median of {statistics.median(delays or [0]):g} steps")
    print(f"{sum(result.get('right', False) for result in results)} give a right repro")


def _sound(given: argparse.Namespace, broken: BrokenTorch) -> None:
    for setting in {own.recipe: own for own in reversed(SETTINGS) if own.recipe != "package"}.values():
        if given.recipes and setting.recipe not in given.recipes:
            continue
        out = given.out / "late" / setting.recipe
        plain = kept(out / "plain.json", partial(_run, setting, broken, given.steps))
        watched = kept(
            out / "watched.json", partial(_run, setting, broken, given.steps, "--captures", out / "captures")
        )
        print(f"{setting.name}: the same bit for bit: {plain.get('state', '') == watched.get('state')}")
        print(f"  unwatched {plain}\n  watched {watched}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="of mutants; by default, the first --count")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--overhead", type=float, default=0.03)
    parser.add_argument("--ranks", type=int, choices=(1, 2), default=1, help="with 2, under FSDP2")
    parser.add_argument("--no-repros", action="store_true", help="only measure the delay")
    parser.add_argument("--sound", action="store_true")
    parser.add_argument("--recipes", nargs="+", help="sound: by default, all")
    parser.add_argument("--steps", type=int, default=5000, help="sound: of each recipe")
    parser.add_argument("--part", default="0", help="names the copy of torch, which two commands cannot share")
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), default="build/ground")
    given = parser.parse_args()
    (_sound if given.sound else _mutants)(given, BrokenTorch(given.out / f"torch-{given.part}"))


if __name__ == "__main__":
    main()
