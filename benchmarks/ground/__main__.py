"""The proving ground: breaks one line of torch's compiler at a time, and counts what torchrepro then finds.

With `--sound`, it runs the recipes on the whole torch and counts false alarms. Results are kept, so a later command
goes on where this one stopped, and two commands with `--part 0` and `--part 1` share the work.
It needs `transformers`, `accelerate`, `peft`, `lightning` and `coverage`.
"""

import argparse
import ast
import itertools
import json
import random
import shlex
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.cures import is_verified, job, keeps_its_graphs, patched_copy
from benchmarks.ground.biting import Baseline, Setting
from benchmarks.ground.broken import WHOLE, BrokenTorch
from benchmarks.ground.mutants import FILES, Mutant, mutants
from torchrepro_minify.remedies.code import statements_around

SETTINGS = (
    Setting("cnn", "bf16-mixed"),
    Setting("gpt", "bf16-mixed", 0.1),
    Setting("graph_network", "float32", 0.1),
    Setting("generation", "bfloat16"),
    Setting("gpt", "16-mixed"),
    Setting("deep_lightning", "bfloat16"),
    Setting("package", "float32"),
    Setting("trainer", "bf16-mixed", 0.1),
    Setting("cnn", "float32"),
    Setting("lora", "bf16-mixed", 0.1),
)
PRECISIONS = ("float32", "bf16-mixed", "16-mixed", "bfloat16")
_MIXED = ("bf16-mixed", "16-mixed")
_LACKS = {"trainer": ("16-mixed",), "package": _MIXED, "generation": _MIXED}
_MAY_CRASH_EVERY = 4
"""Most slips crash, which is the easiest fault to find, so only one mutant in this many may."""
_MOST_TRIALS = 12
_WEIGHTS = {"decomposition": 4, "lowering": 2, "code generation": 2}
"""The other kinds have 1. They seldom give a wrong value, and are drawn first where a mutant may crash."""
_FAULTS = ("crash", "hang", "memory", "accuracy", "recompile", "slow")
Result = dict[str, Any]


def kept(file: Path, make: Callable[[], Result]) -> Result:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(make()))
    return json.loads(file.read_text())


def _draw(name: str, may_crash: bool, baseline: Baseline) -> Result:
    """Empty if none bites: a recipe that only infers runs few lines that can give a wrong value."""
    choices = random.Random(name)
    pools = {kind: pool for kind in FILES if (pool := mutants(WHOLE, baseline.covered, kind, choices))}
    for trial in range(1, _MOST_TRIALS + 1):
        weights = [_WEIGHTS.get(kind, 1) ** (-1 if may_crash else 2) * bool(pool) for kind, pool in pools.items()]
        mutant = choices.choices(list(pools.values()), weights)[0].pop()
        if bite := baseline.bite(mutant, may_crash):
            return {"mutant": asdict(mutant), "bite": bite, "trials": trial}
    return {}


def _drawn(number: int, broken: BrokenTorch, given: argparse.Namespace) -> Result:
    """On the number's recipe, or else on the next that gives one."""
    may_crash = number // 2 % _MAY_CRASH_EVERY == _MAY_CRASH_EVERY - 1
    for place in itertools.count(number):
        setting = SETTINGS[place % len(SETTINGS)]
        baseline = Baseline(setting, broken, given.out / "baselines")
        if drawn := _draw(f"{given.seed}-{number}", may_crash, baseline):
            return drawn | {"setting": asdict(setting)}
    raise AssertionError


def _job(setting: Setting, python: Path, out: Path, given: argparse.Namespace) -> Result:
    options = {"args": shlex.join(setting.arguments), "budget": given.budget, "explain": given.cure}
    report = job(setting.script, out, options, python, given.engine)
    fields = ("verdict", "summary", "seconds", "probes", "cure", "cause", "repro seconds", "cure seconds")
    return {name: report.get(name) for name in fields}


def _names_it(cause: Result | None, mutant: Mutant) -> bool:
    """Whether the cause and the changed line are in one function."""
    if not cause or cause["file"] != mutant.file:
        return False
    tree = ast.parse((WHOLE / mutant.file).read_text())
    ours, theirs = (statements_around(tree, line) for line in (cause["line"], mutant.line))
    return any(isinstance(node, ast.FunctionDef) and node in theirs for node in ours)


def _tried(setting: Setting, mutant: Mutant, broken: BrokenTorch, out: Path, given: argparse.Namespace) -> Result:
    with broken.having(mutant):
        result = _job(setting, broken.python, out, given)
        fails = (repro := out / "repro.py").exists() and broken.run(repro).returncode != 0
    fails_anyway = repro.exists() and broken.run(repro).returncode != 0
    result |= {"right": fails and not fails_anyway, "fails on the whole torch": fails_anyway}
    if (patch := out / "fix.patch").exists():
        with tempfile.TemporaryDirectory() as scratch:
            script = patched_copy(setting.script, patch, Path(scratch, "copy")) / setting.script.name
            result |= Baseline(setting, broken, given.out / "baselines").with_a_patch(mutant, script)
    return result | {"names the cause": _names_it(result["cause"], mutant)}


def _mutated(given: argparse.Namespace) -> Iterator[Result]:
    broken = BrokenTorch(given.out / f"torch-{given.part or 0}")
    for number in range(given.count):
        name = f"{given.seed}-{number}"
        file, out = given.out / "mutants" / f"{name}.json", given.out / given.label / name
        if given.part not in (None, number % 2) and not out.with_suffix(".json").exists():
            continue
        drawn = kept(file, partial(_drawn, number, broken, given))
        setting, mutant = Setting(**drawn["setting"]), Mutant(**drawn["mutant"])
        result = kept(out.with_suffix(".json"), partial(_tried, setting, mutant, broken, out, given))
        right = "right repro" if result["right"] else "no right repro"
        print(f"{name} {setting.name} {mutant.file}:{mutant.line} ({drawn['bite']}): {result['verdict']}, {right}")
        yield result | {"kind": mutant.kind, "precision": setting.precision, "dropout": bool(setting.dropout)}


def _row(title: str, results: list[Result]) -> str:
    verdicts = Counter(result["verdict"] for result in results)
    found, rights = sum(verdicts[name] for name in _FAULTS), sum(result["right"] for result in results)
    wrong = sum(result["fails on the whole torch"] for result in results)
    seconds = statistics.median(result["seconds"] or 0 for result in results)
    return f"| {title} | {len(results)} | {found} | {verdicts['healthy']} | {rights} | {wrong} | {seconds:.0f} |"


def _table(results: list[Result]) -> Iterator[str]:
    yield "| | mutants | found | `healthy` | right repro | repro fails anyway | median seconds |"
    yield "| --- " * 7 + "|"
    for column in ("kind", "precision"):
        for value in dict.fromkeys(result[column] for result in results):
            yield _row(value, [result for result in results if result[column] == value])
    if with_dropout := [result for result in results if result["dropout"]]:
        yield _row("with dropout", with_dropout)
    yield _row("all", results)
    if cured := list(filter(is_verified, results)):
        alike = [result for result in cured if keeps_its_graphs(result) and not result["still bites"]]
        ratio = statistics.median([own for result in alike if (own := result["step over the whole torch's"])] or [0])
        wrong = sum(bool(result["still bites"]) for result in cured)
        yield f"\n{len(cured)} verified patches, of which {wrong} leave the fault."
        yield f"{len(alike)} cure it with as many graphs, at a median of {ratio:.2f} times the whole torch's step."
        yield f"`cause` names the changed function for {sum(result['names the cause'] for result in results)}."


def _sound(given: argparse.Namespace) -> Counter[str]:
    recipes = {setting.recipe: setting for setting in SETTINGS}.values()
    every = [
        replace(setting, precision=precision, seed=seed, dropout=0.1 * (seed % 2 == 0))
        for seed, precision, setting in itertools.product(range(3), PRECISIONS, recipes)
        if precision not in _LACKS.get(setting.recipe, ())
    ]
    verdicts: Counter[str] = Counter()
    for number, setting in enumerate(random.Random(given.seed).sample(every, min(given.count, len(every)))):
        out = given.out / given.label / "sound" / setting.name
        if (file := out.parent / f"{out.name}.json").exists() or given.part in (None, number % 2):
            result = kept(file, partial(_job, setting, Path(sys.executable), out, given))
            verdicts[result["verdict"]] += 1
            print(setting.name, result["verdict"], "" if result["verdict"] == "healthy" else result["summary"])
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40, help="biting mutants, or sound runs of the 81 that there are")

    parser.add_argument("--sound", action="store_true")
    parser.add_argument("--part", type=int, choices=(0, 1))
    parser.add_argument("--budget", type=int, default=600)
    parser.add_argument("--cure", action="store_true", help="go on to the patch, and check it from outside")
    parser.add_argument("--engine", default=sys.executable, help="a Python that has the version to measure")
    parser.add_argument("--label", default="results", help="keeps the results of one version apart from another's")
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), default="build/ground")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(dict(_sound(given)) if given.sound else "\n".join(_table(list(_mutated(given)))))


if __name__ == "__main__":
    main()
