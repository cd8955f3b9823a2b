"""The observing runs of one round, each made when a symptom first asks for it."""

from functools import cached_property
from typing import Any

from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.places import is_in_a_traced_backward
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.wire.plan import Mode
from torchrepro_minify.wire.records import Noted, Raised, Timed

_EAGERS_DRAWS = "import torch._inductor.config\ntorch._inductor.config.fallback_random = True"
_HASTY_SECONDS, _HASTY_SHARE = 5, 0.02
_SHARES: dict[Mode, float] = {"compiled": 0.5, "eager": 0.3, "shadow": 0.85, "moved": 0.3}
"""Of what is left of the budget when the run starts."""
_PATIENT_SHARE = 0.3
"""A shadow run must get as far as the compiled one, and it is slower."""
_FIRST_CALL_SHARE = 0.8
"""Nothing can be learnt until one call has returned, so that gets most of the budget if it needs it."""
_DIGEST_SECONDS = 1
"""Digests in the first run spare a second one, but must not keep the first from reaching a late fault."""
_CACHED_SHARE = 0.4
"""Of a compilation's time, what is left when its graph is cached: Dynamo traces again."""


class Runs:
    """A hasty round leaves a script a few seconds after its last compilation; most faults show by then.

    If that round cuts the script short and finds nothing, a patient round spends the rest of the budget on it.
    """

    def __init__(self, observer: Observer, patient: bool) -> None:
        self.observer, self.project, self.options = observer, observer.project, observer.options
        self._settle = None if patient else min(_HASTY_SECONDS, observer.options.budget * _HASTY_SHARE)
        self._defaults = observer.interpreter.facts.defaults
        self._moved: dict[tuple[int, int, int | None], Run] = {}

    def _seconds(self, mode: Mode) -> float:
        return _SHARES[mode] * self.observer.progress.left

    @cached_property
    def compiled(self) -> Run:
        self.observer.progress.log("Running the script as it is.")
        seconds = self._seconds("compiled") if self._settle else _PATIENT_SHARE * self.observer.progress.left
        first_call = _FIRST_CALL_SHARE * self.observer.progress.left
        limits = Limits(seconds, self.options.patience, self._settle, in_proportion=True, first_call=first_call)
        return self.observer.run(
            "compiled", limits, "compiled.log", defaults=self._defaults, digests=True, digest_seconds=_DIGEST_SECONDS
        )

    def _has_noted(self, subject: str) -> bool:
        return any(record.subject == subject for record in self.compiled.all(Noted))

    @property
    def tells_all(self) -> bool:
        """Whether the compiled run has its digests, up to the script's end."""
        return self.compiled.passed and not self._has_noted("undigested")

    @property
    def would_get_further(self) -> bool:
        """In a patient round."""
        return (
            self.compiled.ending == "settled" and _PATIENT_SHARE * self.observer.progress.left > self.compiled.seconds
        )

    def has_time_for(self, mode: Mode) -> bool:
        """For one more run to get to its first result, going by the compiled one. Random graphs compile anew."""
        if (first := self.compiled.first(Timed)) is None:
            return False
        saved = 0 if self.draws_random_numbers else (1 - _CACHED_SHARE) * first.seconds
        return self._seconds(mode) > first.time - self.compiled.started - saved

    @property
    def is_cut_short(self) -> bool:
        return self.compiled.ending != "exit"

    @property
    def last_call(self) -> int | None:
        """The other runs need go no further than the compiled one."""
        return self.compiled.calls if self.is_cut_short or (self.compiled.failed and self.compiled.calls) else None

    def again(self, mode: Mode, log: str | None = None, **changes: Any) -> Run:
        """With digests, and with the graphs that are cached by now."""
        changes = {"digests": True} | ({} if "last_call" in changes else {"last_call": self.last_call}) | changes
        return self.observer.run(mode, Limits(self._seconds(mode)), log, cold=False, **changes)

    @cached_property
    def eager(self) -> Run:
        self.observer.progress.log("Running it with compilation off.")
        awaits_backward = any(map(is_in_a_traced_backward, self.compiled.all(Raised)))
        return self.again("eager", "eager.log", awaits_backward=awaits_backward)

    @cached_property
    def disturbed(self) -> Run:
        """What differs between this and `eager` depends on a clock, on unset memory or on chance."""
        return self.again("eager", disturbed=True)

    @cached_property
    def as_if_compiling(self) -> Run:
        return self.again("eager", as_if_compiling=True)

    def moved(self, seed: int, ulps: int, last_call: int | None) -> Run:
        if (key := (seed, ulps, last_call)) not in self._moved:
            self.observer.progress.log("Running it in eager with other rounding.")
            self._moved[key] = self.again("moved", seed=seed, ulps=ulps, last_call=last_call)
        return self._moved[key]

    @cached_property
    def shadow(self) -> Run:
        self.observer.progress.log("Running each compiled graph beside its eager twin.")
        is_last = self.compiled.ending == "time" and not self._settle
        limits = Limits(
            self._seconds("shadow"), settle=3 * self._settle if self._settle and self.is_cut_short else None
        )
        last_call = None if self.compiled.passed or is_last else self.compiled.calls
        reach = {"last_call": last_call, "unseen_from": self.compiled.calls if is_last else None}
        return self.observer.run(
            "shadow", limits, "shadow.log", cold=False, defaults=self._defaults, digests=True, **reach
        )

    @property
    def draws_random_numbers(self) -> bool:
        return self._has_noted("random")

    def run_whole(self) -> Run:
        """Really compiled, with digests, and with eager's random numbers."""
        return self.again("compiled", prelude=_EAGERS_DRAWS if self.draws_random_numbers else "")

    @cached_property
    def whole(self) -> Run:
        if self.tells_all and not self.draws_random_numbers:
            return self.compiled
        self.observer.progress.log("Running it compiled again, to compare all that it computes and prints.")
        return self.run_whole()

    @property
    def furthest(self) -> Run:
        """Of the runs so far in which Dynamo was on."""
        return self.shadow if self.has_run("shadow") and self.shadow.calls > self.compiled.calls else self.compiled

    def has_run(self, name: str) -> bool:
        return name in vars(self)
