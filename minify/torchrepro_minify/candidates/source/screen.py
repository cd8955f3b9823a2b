"""An eager run that tells whether a script is worth a probe, and which of its lines lead to its compiled calls."""

import functools
from collections import Counter
from collections.abc import Callable

from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.search.prober import Prober
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import FirstCall, Outlined, Requested

_ASKS_FOR_A_GRAPH = ("compile", "export")
_SPARE_CALLS = 10
_PROOFS = 2
"""Candidates that must lose the fault along with a deed, before the fault is taken to need that deed."""


class Screen:
    """A script must end and make a compiled call, if the first one does. What else it must do is learnt."""

    def __init__(self, first: Script, sketch: Callable[[Script], Sketch], prober: Prober, may_raise: bool) -> None:
        self._first, self._sketch, self._prober, self._may_raise = first, sketch, prober, may_raise
        self._lost: Counter[str] = Counter(ends=_PROOFS, calls=_PROOFS)
        self._deeds = functools.cache(self._observed)

    def _run(self, script: Script) -> Run:
        """An edit that drops a limit, such as that of the epochs, would make every later run slow."""
        most = None if script == self._first else 2 * self._run(self._first).calls + _SPARE_CALLS
        return self._prober.eager(self._sketch(script).plain(), Plan(mode="eager", last_call=most, outlines=True))

    def _observed(self, script: Script) -> set[str]:
        run = self._run(script)
        deeds = {"ends": run.passed and not self._may_raise, "calls": run.calls > 0}
        return {name for name, is_done in deeds.items() if is_done} | {record.deed for record in run.all(Outlined)}

    def passes(self, base: Script, script: Script) -> bool:
        asked = [word for word in _ASKS_FOR_A_GRAPH if word in base.text]
        if asked and not any(word in script.text for word in asked):
            return False
        return all(self._lost[deed] < _PROOFS for deed in self._deeds(base) - self._deeds(script))

    def learn(self, base: Script, script: Script) -> None:
        """The script has lost the fault, which its base shows."""
        self._lost.update(self._deeds(base) - self._deeds(script))

    def path(self, script: Script, has_backward: bool) -> frozenset[str]:
        run = self._run(script)
        callers = [record.caller for record in run.all(FirstCall)] + [record.caller for record in run.all(Requested)]
        backward = [line.strip() for line in script.text.split("\n") if "backward(" in line or "grad(" in line]
        return frozenset([*(frame.text for stack in callers for frame in stack), *backward * has_backward])
