"""The observing runs of one round, each made when a symptom first asks for it."""

from functools import cached_property

from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.watch import Limits

_COMPILED_SHARE, _EAGER_SHARE, _SHADOW_SHARE = 0.5, 0.15, 0.3
_PATIENT_SHARE = 0.06
_HASTY_SECONDS = 5


class Runs:
    """A hasty round leaves a script a few seconds after its last compilation; most faults show by then.

    Only if that round cuts the script short and finds nothing does a patient round give it its share of the budget.
    """

    def __init__(self, observer: Observer, patient: bool) -> None:
        self.observer, self.project, self.options = observer, observer.project, observer.options
        budget = observer.options.budget
        self._budget = budget
        self._settle = budget * _PATIENT_SHARE if patient else min(_HASTY_SECONDS, budget * _PATIENT_SHARE / 3)
        self._defaults = observer.interpreter.facts.defaults

    def run_compiled(self, patience: float, log: str | None = None) -> Run:
        limits = Limits(self._budget * _COMPILED_SHARE, patience, self._settle)
        return self.observer.run("compiled", limits, log, defaults=self._defaults)

    @cached_property
    def compiled(self) -> Run:
        self.observer.progress.log("Running the script as it is.")
        return self.run_compiled(self.options.patience, "compiled.log")

    @property
    def calls(self) -> int:
        return max((process.position.call for process in self.compiled.processes), default=0)

    @property
    def last_call(self) -> int | None:
        """The other runs need go no further than the compiled one."""
        return None if self.compiled.ending == "exit" and not (self.compiled.failed and self.calls) else self.calls

    def run_eager(self, log: str | None = None, other_garbage: bool = False) -> Run:
        seconds = min(self._budget * _EAGER_SHARE, 60 + 10 * self.compiled.seconds)
        return self.observer.run(
            "eager", Limits(seconds), log, digests=True, last_call=self.last_call, other_garbage=other_garbage
        )

    @cached_property
    def eager(self) -> Run:
        self.observer.progress.log("Running it with compilation off.")
        return self.run_eager("eager.log")

    @cached_property
    def shadow(self) -> Run:
        self.observer.progress.log("Running each compiled graph beside its eager twin.")
        limits = Limits(self._budget * _SHADOW_SHARE, settle=None if self.compiled.passed else 3 * self._settle)
        last_call = None if self.compiled.passed else self.calls
        return self.observer.run(
            "shadow", limits, "shadow.log", defaults=self._defaults, digests=True, last_call=last_call
        )

    def has_run(self, name: str) -> bool:
        return name in vars(self)
