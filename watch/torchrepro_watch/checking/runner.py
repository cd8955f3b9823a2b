"""What Dynamo calls in place of one compiled graph. It returns that graph's own results, whatever else it does."""

import functools
import math
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

import torch

from torchrepro_minify.probe.errors import describe_error
from torchrepro_minify.probe.internals import authors, graphs, running
from torchrepro_minify.probe.numerics.compare import CompiledError, EagerError
from torchrepro_minify.probe.numerics.streams import Declined
from torchrepro_minify.probe.printing.tensors import Keeper
from torchrepro_minify.wire.differences import Difference
from torchrepro_minify.wire.graphs import StoredGraph
from torchrepro_minify.wire.sightings import Sighting
from torchrepro_watch.capturing.packing import Outline, Parcel, digest
from torchrepro_watch.checking.coordinator import Coordinator, is_no_fault
from torchrepro_watch.checking.graph import Visit, WatchedGraph
from torchrepro_watch.checking.pace import Novelty
from torchrepro_watch.checking.room import NoRoom
from torchrepro_watch.checking.scanning import Scan, has_nan
from torchrepro_watch.checking.session import Session
from torchrepro_watch.checking.tape import NotOnTheTape
from torchrepro_watch.checking.trends import Trend

_BEHIND_A_JUMP = 0.01
"""A smaller error explains no jump, and to tell it from rounding would cost many steps."""
_INNOCENT = 3
"""After this many non-finite results that eager gives too, as a mask does, the next ones wait for a sample."""


class Runner:
    def __init__(self, coordinator: Coordinator, twin: WatchedGraph, slot: int) -> None:
        self._coordinator, self.twin, self._slot = coordinator, twin, slot
        self._novelty = Novelty()
        self._runs = self._last_due = 0
        self._is_trained = self._is_wary = self._waits_for_gradients = False
        self._innocent: Counter[bool] = Counter()
        """By whether they were gradients."""
        self._trends = {False: Trend(), True: Trend()}
        """Likewise."""
        self._fault, self._blow_up = (f"mismatch-{name}" for name in (twin.name, digest(twin.name)))
        """A graph that was captured for a finite error may go on to give NaN, which is captured too."""
        self._last_compared = 0
        self._traces_backward = running.is_set_to_trace_backward_passes()
        self._outline: Parcel | None = None
        self._checked_ahead: set[int] = set()
        """Outputs whose gradients are checked before a run, since its inputs are freed by the end of its backward."""

    def _described(self, args: Sequence[Any], keeper: Keeper) -> StoredGraph | None:
        return None if any(map(graphs.is_freed, args)) else self.twin.capture.describe(args, keeper)

    def announce(self, session: Session, args: Sequence[Any], phase: str) -> None:
        """Have a capture ready, should the process die in what comes next."""
        twin, call = self.twin, self._coordinator.call
        graph = self._described(args, Outline(""))
        sighting = Sighting("death", twin.function, call)
        outputs = range(len(graph.outputs) if graph else 0)
        self._outline = Parcel(sighting, "", twin.setup, [graph] if graph else [], outputs, twin.stack)
        if flight := session.flight:
            flight.prepare(self._slot, f"death-{twin.name}", self._outline.manifest([]))
            flight.enter(phase, self._slot, call)
            if phase == "compile":
                weakref.finalize(self, flight.drop, self._slot).atexit = False

    def __call__(self, *args: Any) -> Any:
        session, visit = self._coordinator.listening, None
        if session is None:
            return self.twin.compiled(*args)
        session.counts["runs"] += 1
        if running.is_being_traced():
            session.leave_out("runs under a dispatch mode, a transform or the capture of a CUDA graph")
            return self.twin.compiled(*args)
        try:
            with session:
                visit = self._before(session, args)
            if visit and visit.apart and self.twin.is_taped:
                with visit.apart.recording():
                    outputs = self.twin.compiled(*args)
            else:
                outputs = self.twin.compiled(*args)
        except Exception as error:
            self.failed(session, visit, error)
            raise
        finally:
            self._coordinator.rest(session)
        with session:
            self._after(session, visit, args, outputs)
        return outputs

    def _before(self, session: Session, args: Sequence[Any]) -> Visit | None:
        twin, coordinator, started = self.twin, self._coordinator, perf_counter()
        coordinator.settle(session, waits=False)
        if not self._runs:
            twin.meet(args)
            self._own_up(session)
        self._runs += 1
        session.longest_gap = max(session.longest_gap, self._runs - self._last_compared - 1)
        call = coordinator.call if coordinator.is_in_a_call else self._runs
        is_open = self._fault not in session.captures and not twin.obstacle
        is_new = self._novelty.is_new(twin.numbers(args))
        is_owed = is_new or self._is_wary or self._runs - self._last_due == session.every
        is_due = is_open and (is_owed or session.pace.is_due(len(coordinator.recent)))
        self._is_wary, self._last_due = False, self._runs if is_due else self._last_due
        if is_new:
            self.announce(session, args, "first")
        elif flight := session.flight:
            flight.enter("run", self._slot, call)
        if self._novelty.is_coarse:
            session.leave_out(f"each new size or scalar of `{twin.function}`, after 64 only each new magnitude")
        visit = twin.visit(args, call, is_due)
        session.pace.spend(perf_counter() - started)
        # Before the real run, whose activations would otherwise be alive beside the check's.
        if not (visit and is_due) or twin.runs_once or twin.is_taped or running.is_in_backward():
            return visit
        if self._checked_ahead:
            self.check(session, replace(visit, differentiated=self._checked_ahead))
            visit.is_due = False
        elif is_new or not self._is_trained:
            self.check(session, visit)
        return visit

    def _own_up(self, session: Session) -> None:
        twin = self.twin
        if twin.obstacle:
            session.leave_out(f"a graph of `{twin.function}` that {twin.obstacle}")
        if twin.is_random and not (twin.obstacle or twin.can_draw_alike):
            session.leave_out(f"errors in `{twin.function}` that are smaller than its random numbers' own effect")

    def _after(self, session: Session, visit: Visit | None, args: Sequence[Any], outputs: Any) -> None:
        started, coordinator = perf_counter(), self._coordinator
        real = (args, outputs) if self.twin.runs_once else None
        scan = Scan([*outputs, *self.twin.written_among(args)])
        session.counts["scanned"] += 1
        is_hooked = visit is not None and self._hook(session, visit, outputs) and not self.twin.is_taped
        if visit:
            visit.has_returned = True
            self.twin.remember(visit)
        coordinator.note_run(self.twin, self)
        session.pace.spend(perf_counter() - started)
        if visit and visit.unraised:
            self._capture(session, visit, visit.unraised)
        elif (
            visit and visit.is_due and not visit.was_compared and (real or not (is_hooked or running.is_in_backward()))
        ):
            self.check(session, visit, real)
        elif scan.is_ready and not running.is_in_backward():
            self.judge(session, visit, scan, real)
        else:
            coordinator.defer(functools.partial(self.judge, session, visit, scan), scan)

    def _hook(self, session: Session, visit: Visit, outputs: Any) -> bool:
        """The hooks hold no output, which would make a cycle, and let go of the inputs after one backward pass."""
        nodes: dict[Any, dict[int, int]] = {}
        for position, output in enumerate(outputs):
            if (node := getattr(output, "grad_fn", None)) is not None:
                nodes.setdefault(node, {})[output.output_nr] = position
        if nodes and (self._traces_backward or running.traces_backward_passes()):
            session.leave_out("gradients under compiled autograd")
            return False
        if nodes and self.twin.why_no_gradients:
            session.leave_out(f"the gradients of `{self.twin.function}`, which {self.twin.why_no_gradients}")
        box, reached = [visit], set[int]()
        for node, positions in nodes.items():
            node.register_prehook(functools.partial(_entering, self, session, box, reached, positions))
            node.register_hook(functools.partial(_leaving, self, session, box, running.is_whole_backward(node)))
        return bool(nodes)

    def entering(
        self, session: Session, box: list[Visit], reached: set[int], positions: dict[int, int], gradients: Any
    ) -> None:
        if box and self._coordinator.listening is session:
            with session:
                reached.update(position for number, position in positions.items() if gradients[number] is not None)
                box[0].differentiated, self._is_trained = reached, True
                if self.twin.latest:
                    self.twin.latest.differentiated = reached
                self._coordinator.in_backward = functools.partial(self.failed, session, box[0])
                if flight := session.flight:
                    flight.enter("backward", self._slot, box[0].call)

    def leaving(self, session: Session, box: list[Visit], is_whole: bool, gradients: Any, _given: Any) -> None:
        """A backend that leaves autograd alone has no node for the whole graph, so its leaves' gradients are read."""
        if not box or self._coordinator.listening is not session:
            return
        with session:
            started, coordinator = perf_counter(), self._coordinator
            coordinator.in_backward = None
            coordinator.rest(session)
            early = Scan(gradients) if is_whole else None

            def at_the_end() -> None:
                """Before the optimiser changes the weights."""
                visit = box.pop() if box else None
                scan = early or Scan(v.grad for v in (visit.arguments if visit else ()) if getattr(v, "is_leaf", False))
                if visit and (visit.is_due or not early) and not visit.is_intact:
                    self._checked_ahead = set(visit.differentiated)
                    self._is_wary |= visit.is_due
                    self.judge(session, None, scan, of_gradients=True)
                elif visit and visit.is_due and not self.twin.why_no_gradients:
                    self.check(session, visit)
                elif visit and (scan.is_ready or self._waits_for_gradients):
                    self.judge(session, visit, scan, of_gradients=True)
                elif visit:
                    coordinator.defer(functools.partial(self._judge_late, session, scan), scan, can_wait=False)

            coordinator.at_the_end_of_backward(session, at_the_end)
            session.pace.spend(perf_counter() - started)

    def _judge_late(self, session: Session, scan: Scan) -> None:
        """A GPU had not got that far. From now on this graph's gradients are waited for."""
        if scan.is_finite():
            self.judge(session, None, scan, of_gradients=True)
        else:
            self._waits_for_gradients = True
            session.leave_out(f"a non-finite gradient of `{self.twin.function}`, seen after its inputs had changed")

    def judge(
        self, session: Session, visit: Visit | None, scan: Scan, real: Any = None, of_gradients: bool = False
    ) -> None:
        """What a scan has found, once it is ready."""
        if math.isfinite(sum(sizes := scan.sizes())):
            if (change := self._trends[of_gradients].change(sizes)) and self._fault not in session.captures:
                self._after_a_jump(session, visit, real, change == "stark")
            return
        session.counts["not finite"] += 1
        if self.twin.obstacle or self._blow_up in session.captures:
            return
        if not self._can_check(visit, real):
            self._is_wary = self._innocent[False] < _INNOCENT
            self._innocent[False] += 1
            session.leave_out(f"a non-finite result of `{self.twin.function}`, whose inputs or outputs were gone")
        elif self._innocent[of_gradients] >= _INNOCENT and not session.pace.is_due(1):
            session.leave_out(
                f"some non-finite results of `{self.twin.function}`, after eager had given the first few too"
            )
        elif visit and not has_nan(visit.arguments) and not self.check(session, visit, real, blows_up=True):
            self._innocent[of_gradients] += 1

    def _can_check(self, visit: Visit | None, real: Any) -> bool:
        return visit is not None and visit.is_intact and not (self.twin.runs_once and real is None)

    def _after_a_jump(self, session: Session, visit: Visit | None, real: Any, is_stark: bool) -> None:
        if self.twin.obstacle or not session.pace.can_borrow(is_stark):
            return
        if visit and self._can_check(visit, real):
            visit.least_error = 0 if visit.is_due else _BEHIND_A_JUMP
            self.check(session, visit, real)
            visit.least_error = 0
        else:
            self._is_wary = True

    def difference(self, session: Session, visit: Visit, real: Any = None) -> Difference | None:
        started = perf_counter()
        try:
            with self._coordinator.not_listening():
                found = self.twin.difference(visit, real)
                session.counts["compared"] += not (visit.differentiated and visit.was_compared)
                session.counts["gradients"] += bool(visit.differentiated)
                session.counts["compared graphs"] += not self._last_compared
                visit.was_compared, self._last_compared = True, self._runs
                self._own_up(session)
                return found
        except CompiledError:
            session.leave_out(f"a run of `{self.twin.function}` whose check raised an error")
        except NotOnTheTape as reason:
            self.twin.obstacle = str(reason)
            self._own_up(session)
        except NoRoom:
            session.counts["too large"] += 1
            visit.is_due = False
        except Declined as reason:
            session.leave_out(f"a run of `{self.twin.function}`, since {reason}")
        except EagerError as error:
            self.twin.obstacle = f"cannot be run in eager ({str(error).partition(chr(10))[0][:100]})"
            self._own_up(session)
        except Exception:
            self.twin.obstacle = "the watch failed to compare"
            self._own_up(session)
            raise
        finally:
            session.pace.pay_for_check(perf_counter() - started)
        return None

    def check(self, session: Session, visit: Visit, real: Any = None, blows_up: bool = False) -> bool:
        """Whether it is a fault. One that `blows_up` has given NaN or infinity."""
        if (self._blow_up if blows_up else self._fault) in session.captures or self.twin.obstacle:
            return False
        found = self.difference(session, visit, real)
        if found is None or (self._fault in session.captures and math.isfinite(found.error)):
            return False
        self._capture(session, visit, found)
        return True

    def _capture(self, session: Session, visit: Visit, found: Difference) -> None:
        name = self._blow_up if self._fault in session.captures else self._fault
        session.capture(name, functools.partial(self.mismatch, session, visit, found))
        if math.isinf(found.error):
            self._blow_up = name

    def mismatch(self, session: Session, visit: Visit, found: Difference, keeper: Keeper) -> Parcel:
        twin = self.twin
        if not session.keeps_values and found.is_tensor:
            found = replace(found, detail="other values than eager's")
        summary = f"In call {visit.call}, `{twin.function}` departs from eager ({found.aspect}): {found.detail}."
        sighting = Sighting("mismatch", twin.function, visit.call, backward=found.in_backward, difference=found)
        return self.parcel(sighting, summary, visit, keeper, visit.differentiated if found.in_backward else ())

    def parcel(
        self, sighting: Sighting, summary: str, run: Visit | Sequence[Any], keeper: Keeper, differentiated: Any = ()
    ) -> Parcel:
        """Of a visit, or of the inputs that the compiler was given."""
        twin = self.twin
        if isinstance(run, Visit):
            part = None if isinstance(keeper, Outline) else twin.narrowed(run, keeper)
            # The two have other outputs, and naming none stands for all.
            forms, differentiated = [part, twin.described(run, keeper)], () if part else differentiated
        else:
            forms = [self._described(run, keeper)]
        return Parcel(sighting, summary, twin.setup, list(filter(None, forms)), differentiated, twin.stack)

    def _may_work_in_eager(self, session: Session, visit: Visit | None) -> bool:
        try:
            if visit:
                return self.twin.works_in_eager(visit)
            reason = "it cannot be run again" if self.twin.obstacle else "its inputs were not kept"
        except Declined as declined:
            reason = str(declined)
        session.leave_out(f"whether eager raises where `{self.twin.function}` did, since {reason}")
        return True

    def failed(self, session: Session, visit: Visit | None, error: Exception) -> None:
        """The compiled graph, or its backward pass, raised."""
        with session, self._coordinator.not_listening():
            twin = self.twin
            if is_no_fault(error) or (twin.is_foreign and authors.raised_by_another(error)):
                return
            is_lost = isinstance(error, getattr(torch, "AcceleratorError", ()))  # The device answers no more.
            visit = visit if visit and visit.is_intact else None
            if not is_lost and not self._may_work_in_eager(session, visit):
                return
            backward, call = bool(visit and visit.differentiated), visit.call if visit else self._coordinator.call
            sighting = Sighting("error", twin.function, call, describe_error(error, on_its_way=True), backward)

            def pack(keeper: Keeper, summary: str) -> Parcel:
                if visit and not is_lost:
                    return self.parcel(sighting, summary, visit, keeper, visit.differentiated)
                assert self._outline
                return replace(self._outline, sighting=sighting, summary=summary)

            self._coordinator.capture_error(session, error, sighting, pack)


_entering, _leaving = running.outside_dynamo(Runner.entering), running.outside_dynamo(Runner.leaving)
