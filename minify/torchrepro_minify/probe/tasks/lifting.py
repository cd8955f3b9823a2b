"""Makes first candidates of the source route from an eager run: one statement, one function, or the compiled call.

The controller asks twice. The first run finds what each of them executes, and the second copies just that.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ...wire.plan import Plan
from ...wire.records import Lifted
from ..journal import Journal
from ..launch import session
from ..launch.attach import attach
from ..launch.script import run_script
from ..lifting.coverage import Coverage, lines_that_store, runs_copied_code
from ..lifting.frames import Lifting
from ..lifting.sources import lines_at

_CALL = "call"


class _Places:
    """Follows one call to where it first comes to each frame of the fault's stack, by way of the frames before it.

    A place is named `call`, or by its depth from the innermost frame and its kind, as `0 statement`. The first
    code that writes the attribute that is `named` has the depth `+`.
    """

    def __init__(
        self, stack: list[tuple[str, int]], named: str, on_entry: Callable[[str, FrameType, int], None]
    ) -> None:
        self._stack, self._named, self._on_entry = stack, named, on_entry
        self._spans = [lines_at(file, line) for file, line in stack]
        self._met: set[str] = set()
        self.open: dict[str, tuple[FrameType | None, range | None]] = {}
        """Those that are running, with the frame and the lines that they end with."""

    def _is_on_the_way(self, frame: FrameType, index: int) -> bool:
        callers, caller = set(), frame.f_back
        while caller:
            callers.add((caller.f_code.co_filename, caller.f_lineno))
            caller = caller.f_back
        outer = zip(self._stack[:index], self._spans, strict=False)
        return all(any((file, line) in callers for line in span) for (file, _), span in outer)

    def _entered(self, frame: FrameType, event: str) -> Iterator[tuple[str, range | None]]:
        code = frame.f_code
        if self._named in code.co_names and (lines := lines_that_store(code, self._named)):
            if event == "call" and "+ function" not in self._met:
                yield "+ function", None
            elif event == "line" and frame.f_lineno in lines and "+ statement" not in self._met:
                yield "+ statement", lines_at(code.co_filename, frame.f_lineno)
        for index, (file, line) in enumerate(self._stack):
            name = f"{len(self._stack) - 1 - index} {'function' if event == 'call' else 'statement'}"
            if file != code.co_filename or name in self._met:
                continue
            if (
                event == "call"
                and any(line == own for *_, own in code.co_lines())
                and self._is_on_the_way(frame, index)
            ):
                yield name, None
            elif event == "line" and frame.f_lineno in self._spans[index] and self._is_on_the_way(frame, index):
                yield name, self._spans[index]

    def follow(self, frame: FrameType, event: str) -> None:
        for name, (own, span) in list(self.open.items()):
            if own is frame and (event == "return" or (span and frame.f_lineno not in span)):
                del self.open[name]
        entered = [*([] if _CALL in self._met else [(_CALL, None)]), *self._entered(frame, event)]
        for name, span in entered:
            self._met.add(name)
            self.open[name] = None if name == _CALL else frame, span
            self._on_entry(name, frame, span.start if span else 0)


def lift_frames(plan: Plan) -> None:
    attach(plan)
    recorder, journal = session.recorder, Journal(plan.folder)
    assert recorder is not None
    found: dict[str, Coverage] = defaultdict(Coverage)
    liftings = {
        name: Lifting(Coverage.loaded(ran), plan.as_if_compiling) for name, ran in (plan.coverage or {}).items()
    }

    def on_entry(name: str, frame: FrameType, line: int) -> None:
        if name in liftings:
            liftings[name].add(frame, line)

    def around(proceed: Callable[[], Any]) -> Any:
        if recorder.call not in plan.calls:
            return proceed()
        places = _Places(plan.stack, plan.named, on_entry)

        def trace(frame: FrameType, event: str, _argument: Any) -> Any:
            if event == "call" and not runs_copied_code(frame):
                return None
            places.follow(frame, event)
            for name, (own, span) in places.open.items():
                (found[name].note_a_line if span and own is frame else found[name].note)(frame)
            return trace

        try:
            sys.settrace(trace)
            return proceed()
        finally:
            sys.settrace(None)
            if recorder.call == max(plan.calls):
                lifts = {name: lifting.lifts for name, lifting in liftings.items()}
                journal.write(Lifted({name: ran.stored() for name, ran in found.items()}, lifts))
                journal.stop()

    recorder.around_call = around
    run_script(plan)
