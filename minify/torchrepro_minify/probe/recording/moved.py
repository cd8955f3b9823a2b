"""An eager run in which what would be compiled rounds in another way: the yardstick for a whole script."""

from collections.abc import Callable
from typing import Any

from ...wire.plan import Plan
from ..internals.hooks import Function
from ..journal import Journal
from ..numerics.perturb import Jitter
from .recorder import Recorder


class MovedRecorder(Recorder):
    def __init__(self, plan: Plan, journal: Journal) -> None:
        super().__init__(plan, journal)
        self._jitter = Jitter(plan.seed, plan.ulps)

    def run_call(self, chosen: Function, original: Function, args: Any, kwargs: Any) -> Any:
        with self._jitter.context():
            return super().run_call(chosen, original, args, kwargs)

    def run_backward(self, proceed: Callable[[], Any]) -> Any:
        with self._jitter.context():
            return proceed()
