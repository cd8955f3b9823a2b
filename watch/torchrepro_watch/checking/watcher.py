"""Listens to the compiler for whichever session is open. Its hooks go in once, and do nothing between sessions."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from torchrepro_minify.probe.errors import caller_stack, describe_error
from torchrepro_minify.probe.internals import authors, failures, hooks, running
from torchrepro_minify.probe.internals.hooks import Function
from torchrepro_minify.probe.numerics.streams import Declined, PrivateStreams
from torchrepro_minify.probe.printing.capture import Capture
from torchrepro_minify.probe.printing.tensors import Keeper
from torchrepro_minify.probe.recording.recorder import function_name
from torchrepro_minify.wire.sightings import Sighting
from torchrepro_watch.capturing.packing import Parcel, digest, setup_now
from torchrepro_watch.checking import signals
from torchrepro_watch.checking.calls import Entry, Lifter
from torchrepro_watch.checking.coordinator import CLAIMED, Coordinator, is_no_fault
from torchrepro_watch.checking.graph import Visit, WatchedGraph
from torchrepro_watch.checking.runner import Runner
from torchrepro_watch.checking.session import Session, say

_STORM = 8
"""Compilations of one function. It is torch's own default limit."""


@dataclass
class _Frame:
    """One function's compilations so far."""

    captures: list[Capture] = field(default_factory=list)
    count: int = 0
    seconds: float = 0
    guard: str = ""
    hit_limit: bool = False
    lifter: Lifter | None = None


def _arguments_of(context: Any) -> dict[str, Any] | None:
    return None if hooks.called_by_torch() else running.arguments_in(context)


def _is_the_scripts_own(error: Exception) -> bool:
    try:
        return running.is_the_scripts_own(error, PrivateStreams(is_needed=True).drawing())
    except Declined:
        return False


class Watcher:
    def __init__(self) -> None:
        self.coordinator, self._slots = Coordinator(), itertools.count(1)
        self._graphs_seen = 0
        self._frames: dict[Any, _Frame] = defaultdict(_Frame)
        for function in signals.FUNCTIONS:
            hooks.hide_from_dynamo(function)
        hooks.watch_entries(self.wrap_entry, _arguments_of)
        hooks.watch_backward(self)
        hooks.watch_frames(self)
        hooks.watch_graphs(self)

    def begin(self, session: Session) -> None:
        self.coordinator.session, self.coordinator.call = session, 0
        if earlier := running.graphs_compiled():
            session.leave_out(f"{earlier} graph(s) from before the watch began, until `torch.compiler.reset()`")

    def wrap_entry(self, compiled: Function, original: Function, arguments: dict[str, Any]) -> Function:
        own, explain = self.coordinator.own, running.outside_dynamo(self.explain_error)
        stop_if_asked = running.outside_dynamo(self._stop_if_asked)

        def entry(*args: Any, **kwargs: Any) -> Any:
            if own.entry is not None:
                return compiled(*args, **kwargs)
            self.coordinator.call += 1
            begun = tuple.__new__(Entry, (original, args, kwargs, arguments))
            try:
                own.entry = begun
                result = compiled(*args, **kwargs)
            except Exception as error:
                explain(error, begun)
                raise
            finally:
                own.entry = None
            if (session := self.coordinator.session) is not None and session.stops:
                stop_if_asked()
            return result

        return entry

    def _stop_if_asked(self) -> None:
        if (session := self.coordinator.listening) and not (self.coordinator.is_in_a_call or running.is_in_backward()):
            session.stop_if_asked()

    def _lifted(self, session: Session, entry: Entry | None) -> Any:
        """What Python reads may be the user's data too."""
        if entry is None or not session.keeps_values:
            return None
        (lifter := Lifter(entry)).add(entry)
        return lifter.lift

    def explain_error(self, error: Exception, entry: Entry) -> Path | None:
        """For an error that has left a compiled call, and that no graph has claimed."""
        if (session := self.coordinator.listening) is None:
            return None
        with session, self.coordinator.not_listening():
            is_claimed = any(hasattr(link, CLAIMED) for link in failures.unwrap(error))
            if (
                not is_claimed
                and not self.coordinator.blame_backward(session, error)
                and running.came_from_compiling(error)
                and not any(map(signals.came_from_a_handler, failures.unwrap(error)))
                and not _is_the_scripts_own(error)
            ):
                described = describe_error(error, on_its_way=True)
                sighting = Sighting("error", function_name(entry.function), self.coordinator.call, described)

                def pack(_keeper: Keeper, summary: str) -> Parcel:
                    lifted = replace(sighting, lift=self._lifted(session, entry))
                    return Parcel(
                        lifted, summary, setup_now(entry.arguments), stack=described.user_stack or caller_stack()
                    )

                return self.coordinator.capture_error(session, error, sighting, pack)
        return None

    def explain_earlier_error(self, error: Exception) -> Path | None:
        found = running.failed_call(error)
        return self.explain_error(error, Entry(*found)) if found else None

    def on_backward(self, proceed: Callable[[], Any]) -> Any:
        try:
            gradients = proceed()
        except BaseException as error:
            if session := self.coordinator.listening:
                self.coordinator.blame_backward(session, error)
            raise
        self._stop_if_asked()
        return gradients

    def on_frame(self, code: Any, scope: dict[str, Any], proceed: Callable[[], Any]) -> Any:
        if (session := self.coordinator.listening) is None:
            return proceed()
        own, started = self.coordinator.own, perf_counter()
        outer, unseen = own.frame, running.graphs_made() - self._graphs_seen
        try:
            with session:
                self._begin_frame(session, code, scope)
            return proceed()
        finally:
            own.frame = outer
            with session:
                self.coordinator.rest(session)
                self._count_compilation(session, code, own.entry, perf_counter() - started)
                if running.graphs_made() - self._graphs_seen > unseen:
                    session.leave_out(f"a graph of `{code.co_name}` that did not come from `torch.compile`")

    def _begin_frame(self, session: Session, code: Any, scope: dict[str, Any]) -> None:
        # Of the frame's variables only the numbers are kept, since a graph outlives the rest.
        numbers = {name: value for name, value in scope["L"].items() if type(value) in (bool, int, float)}
        self.coordinator.own.frame = (code, {"L": numbers})
        session.counts["frames"] += 1
        self._frames[code].guard = ""
        if flight := session.flight:
            place = (code.co_filename, code.co_firstlineno)
            parcel = Parcel(Sighting("death", code.co_name, self.coordinator.call), "", {}, stack=[place])
            flight.prepare(0, f"death-{digest(*place)}", parcel.manifest([]))
            flight.enter("trace", 0, self.coordinator.call)

    def _count_compilation(self, session: Session, code: Any, entry: Entry | None, seconds: float) -> None:
        """A compilation with no failed guard is a first one: for another module, or after a reset."""
        if not (frame := self._frames[code]).guard:
            frame.count, frame.seconds, frame.lifter = 1, 0, None
            return
        frame.count, frame.seconds = frame.count + 1, frame.seconds + seconds
        if entry and session.keeps_values and frame.count <= _STORM + 1:
            frame.lifter = frame.lifter or Lifter(entry)
            frame.lifter.add(entry)
        if frame.hit_limit or frame.count == _STORM + 1:
            lift, count = frame.lifter.lift if frame.lifter else None, frame.count - frame.hit_limit
            sighting = Sighting(
                "recompile",
                code.co_name,
                self.coordinator.call,
                guard=frame.guard,
                compilations=count,
                seconds=frame.seconds,
                lift=lift,
            )
            summary = f"By call {sighting.call}, `{code.co_name}` was compiled {count} times: {frame.guard[:200]}"
            parcel = Parcel(
                sighting,
                summary,
                setup_now(entry.arguments if entry else {}),
                stack=[(code.co_filename, code.co_firstlineno)],
            )
            session.capture(f"recompile-{digest(code.co_filename, code.co_firstlineno)}", lambda _: parcel)
            frame.lifter, frame.hit_limit = None, False

    def on_recompile(self, reasons: list[str]) -> None:
        if self.coordinator.own.frame and reasons:
            self._frames[self.coordinator.own.frame[0]].guard = (
                reasons[0].strip().partition("\n")[0].partition("  #")[0].strip()
            )

    def on_recompile_limit(self) -> None:
        if self.coordinator.own.frame:
            self._frames[self.coordinator.own.frame[0]].hit_limit = True

    def on_graph(self, module: Any, inputs: list[Any], proceed: "functools.partial[Function]") -> Function:
        session, runner, entry = self.coordinator.listening, None, self.coordinator.own.entry
        self._graphs_seen += 1
        if session is None or self.coordinator.own.frame is None:
            return proceed()
        code, scope = self.coordinator.own.frame
        arguments: dict[str, Any] = {}
        with session:
            # With the backend `eager` a graph is its own twin. torch's control flow compiles its bodies so.
            if (arguments := running.arguments_of(proceed)).get("backend") != "eager":
                frame = self._frames[code]
                frame.captures = frame.captures[-3:] if frame.guard else []
                capture = Capture(module, scope, list(frame.captures), flattens=not authors.foreign_code(module))
                name = function_name(entry.function) if entry else code.co_name
                runner = Runner(
                    self.coordinator, WatchedGraph(name, module, inputs, arguments, capture), next(self._slots)
                )
                runner.announce(session, inputs, "compile")
        try:
            compiled = proceed()
        except Exception as error:
            if runner and not is_no_fault(error):
                with session, self.coordinator.not_listening():
                    self._failed_to_compile(session, runner, inputs, error)
            raise
        if runner is None:
            session.counts["graphs"] += arguments.get("backend") != "eager"
            return compiled
        runner.twin.compiled = compiled
        self._frames[code].captures.append(runner.twin.capture)
        session.counts["graphs"] += 1
        return lambda *args: runner(*args)

    def _failed_to_compile(self, session: Session, runner: Runner, inputs: list[Any], error: Exception) -> None:
        sighting = Sighting(
            "error", runner.twin.function, self.coordinator.call, describe_error(error, on_its_way=True)
        )

        def pack(keeper: Keeper, summary: str) -> Parcel:
            return runner.parcel(
                replace(sighting, lift=self._lifted(session, self.coordinator.own.entry)), summary, inputs, keeper
            )

        self.coordinator.capture_error(session, error, sighting, pack)

    def on_compile_requested(self, arguments: dict[str, Any]) -> None: ...

    def on_build(self) -> None: ...

    def save(self, reason: str) -> Path | None:
        if (session := self.coordinator.listening) is None:
            return None
        with session:
            self.coordinator.settle(session, waits=True)
            visits = [
                (runner, visit)
                for runner in reversed(self.coordinator.recent.values())
                if (visit := runner.twin.recalled())
            ]
            if not visits:
                say(f"Nothing to save for {reason!r}: no graph has run whose inputs the watch still has.")
                return None
            name = f"saved-{digest(reason, self.coordinator.call)}"
            for runner, visit in visits:
                if not runner.twin.runs_once and (found := runner.difference(session, visit)):
                    return session.capture(name, functools.partial(runner.mismatch, session, visit, found))
            return session.capture(name, functools.partial(self._saved, reason, visits))
        return None

    def _saved(self, reason: str, visits: list[tuple[Runner, Visit]], keeper: Keeper) -> Parcel:
        summary = f"Saved after call {self.coordinator.call}: {reason}."
        if all(visit.was_compared for _, visit in visits):
            summary += " With the present weights, it agreed with eager."
        sighting = Sighting("saved", visits[0][0].twin.function, self.coordinator.call)
        parcels = [runner.parcel(sighting, summary, visit, keeper) for runner, visit in visits]
        differentiated = {position for _, visit in visits for position in visit.differentiated}
        return replace(
            parcels[0], graphs=[g for parcel in parcels for g in parcel.graphs], differentiated=differentiated
        )
