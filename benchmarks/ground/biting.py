"""Whether a mutant bites. This shares no code with the product's judge."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from benchmarks.ground import screen
from benchmarks.ground.broken import BrokenTorch
from benchmarks.ground.mutants import Mutant

HERE = Path(__file__).parent
_TIMES_EAGERS_DISTANCE = 3
_FEWEST_ELEMENTS = 16
"""In a smaller tensor, eager can be near float64 by luck."""
_SMALLEST_SHARE = 1e-4
"""Of a tensor's norm. Below it, a mutant may only have changed the order of a sum."""
_CHANCE = 0.03
"""How far a rate of one half strays over the masks, at six standard deviations."""


@dataclass(frozen=True)
class Setting:
    recipe: str
    precision: str
    dropout: float = 0
    seed: int = 0

    @property
    def script(self) -> Path:
        return HERE / "recipes" / f"{self.recipe}.py"

    @property
    def name(self) -> str:
        return f"{self.recipe}-{self.precision}-{self.dropout:g}-{self.seed}"

    @property
    def arguments(self) -> list[str]:
        return ["--precision", self.precision, "--dropout", str(self.dropout), "--seed", str(self.seed)]


def _apart(left: torch.Tensor, right: torch.Tensor) -> float:
    if left.shape != right.shape:
        return float("inf")
    return float((left.double() - right.double()).nan_to_num(1e30).norm())


def _are_fair(masks: torch.Tensor) -> bool:
    """Half are kept, and neighbours agree half of the time: across calls, ops, rows and columns."""
    rates = [masks, *(masks.diff(dim=dim) for dim in range(masks.dim()))]
    return all(abs(rate.double().mean() - 0.5) < _CHANCE for rate in rates)


class Baseline:
    """A recipe on the whole torch: compiled, in eager and in float64."""

    def __init__(self, setting: Setting, broken: BrokenTorch, folder: Path) -> None:
        self._setting, self._broken = setting, broken
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._whole = self._kept("covered", "covered")
        self._eager = self._kept("eager", "eager")["tensors"]
        self._exact = self._kept("exact", "eager", "--precision", "float64")["tensors"]

    @property
    def covered(self) -> dict[str, list[int]]:
        return self._whole["covered"]

    def _observe(self, file: Path, mode: str, *more: str, script: Path | None = None) -> str:
        """The last line of its error, if it fails."""
        setting = self._setting
        run = self._broken.run(HERE / "observe.py", file, mode, script or setting.script, *setting.arguments, *more)
        errors = [line for line in run.stderr.splitlines() if "Error" in line]
        return "" if run.returncode == 0 else (errors or [f"status {run.returncode}"])[-1][:200]

    def _kept(self, name: str, mode: str, *more: str) -> dict[str, Any]:
        if not (file := self._folder / f"{self._setting.name}-{name}.pt").exists() and (
            error := self._observe(file, mode, *more)
        ):
            raise RuntimeError(f"{self._setting.name} fails on the whole torch: {error}")
        return torch.load(file)

    @cached_property
    def _allowed(self) -> dict[str, float]:
        if self._whole["tensors"].keys() != self._eager.keys():
            raise RuntimeError(f"{self._setting.name} gives other tensors when it is compiled.")
        return {
            name: max(_TIMES_EAGERS_DISTANCE * _apart(value, exact), _SMALLEST_SHARE * _apart(value, 0 * value), 1e-30)
            for (name, value), exact in zip(self._eager.items(), self._exact.values(), strict=True)
            if value.numel() >= _FEWEST_ELEMENTS
        }

    def bite(self, mutant: Mutant, may_crash: bool) -> str:
        """How the mutant bites, or nothing."""
        file, setting = self._broken.python.parents[1] / "observed.pt", self._setting
        words = [str(file), "compiled", str(setting.script), *setting.arguments]
        runs = screen.runs(mutant, words, self._broken.variables)
        if not (self._departure(file) if runs else may_crash and runs is not None):
            return ""
        with self._broken.having(mutant):
            if error := self._observe(file, "compiled"):
                return f"crash: {error}" if may_crash else ""
        # Where Dynamo only gives up on a function, eager's own rounding and draws would pass for a bite.
        return self._departure(file) if torch.load(file)["graphs"] >= self._whole["graphs"] else ""

    def with_a_patch(self, mutant: Mutant, script: Path) -> dict[str, Any]:
        """A patch may change the random numbers. The patched script on the whole torch is then the reference."""
        file, reference = script.with_name("broken.pt"), script.with_name("whole.pt")
        with self._broken.having(mutant):
            if error := self._observe(file, "timed", script=script):
                return {"still bites": f"crash: {error}"}
        if (bite := self._departure(file)) and self._setting.dropout:
            bite = self._observe(reference, "compiled", script=script) or self._departure(file, torch.load(reference))
        ours, theirs = torch.load(file)["step"], self._kept("timed", "timed")["step"]
        return {"still bites": bite, "step over the whole torch's": ours and ours / theirs}

    def _departure(self, file: Path, reference: dict[str, Any] | None = None) -> str:
        found, whole = torch.load(file), reference or self._whole
        if (masks := found["masks"]) is not None and not torch.equal(masks, whole["masks"]):
            return "" if _are_fair(masks) else "draws: unfair"
        ours, theirs = found["tensors"], whole["tensors"]
        if ours.keys() != theirs.keys():
            return "value: other gradients"
        ratio, name = max((_apart(ours[name], theirs[name]) / most, name) for name, most in self._allowed.items())
        return f"value: {name}, {ratio * _TIMES_EAGERS_DISTANCE:.3g} times the noise" if ratio > 1 else ""
