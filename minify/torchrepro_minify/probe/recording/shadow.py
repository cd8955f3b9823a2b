"""The shadow run: Dynamo's graphs run eagerly and carry the script on, while the compiled ones run beside them.

Errors never accumulate this way, so chaotic training raises no alarm, and the first mismatch is the capture.
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import torch

from ...wire.differences import AGAIN, RAISED, RESULT, Difference
from ...wire.graphs import StoredGraph
from ...wire.plan import Plan
from ...wire.records import Compared, Doubted, Foreseen, Mismatched, NotCompared, WorkedInEager
from ..internals import collectives, devices, graphs, running, settings
from ..internals.hooks import Function
from ..journal import Journal
from ..numerics.clones import LARGE, taking_copies
from ..numerics.compare import Comparison, CompiledError, EagerError, Mismatch, compare
from ..numerics.draws import compare_draws
from ..numerics.sides import Call
from ..numerics.trained import as_if_trained, certain_mismatches
from ..numerics.twin import Twin
from ..printing.tensors import Keeper
from .reach import Reach, call_site, roots_at_call
from .recorder import Graph, Recorder, stored

_MAX_NAMED = 20_000


@dataclass
class _Shadowed:
    graph: Graph
    twin: Twin
    carrier: Function
    """What the script goes on with: the graph in eager, with the real collectives where the twin has stand-ins."""
    suspected: bool = False
    """It differed as other random numbers might. The controller settles that, and later checks need not again."""
    broken: bool = False
    is_foreseen: bool = False
    doubted: set[bool] = field(default_factory=set)
    """By whether it was in the backward pass."""


@dataclass
class _Visit:
    """One run of a graph. The hooks on its outputs keep it for as long as the script could differentiate them."""

    pair: _Shadowed
    call: Call
    number: int
    inputs: Sequence[Any]
    reached: dict[int, Any] = field(default_factory=dict)
    scalars: set[int] = field(default_factory=set)
    """Both by the positions of outputs."""


@dataclass
class _Found:
    """Mismatches that wait for the end of the script's call, where their operands have names."""

    visit: _Visit
    mismatches: list[Mismatch]
    program: StoredGraph | None
    outputs: Sequence[Any] = ()


class ShadowRecorder(Recorder):
    def __init__(self, plan: Plan, journal: Journal) -> None:
        super().__init__(plan, journal)
        self.keeper = Keeper(plan.values, 0)  # Only a mismatch needs data. Of a compilation, sizes are enough.
        self._due: list[_Visit] = []
        self._found: list[_Found] = []
        self._is_settled = False
        self._with_collectives: Function | None = None

    def on_graph(self, module: Any, inputs: list[Any], proceed: Callable[[], Function]) -> Function:
        self._with_collectives = None
        if not self.is_unwatched and collectives.talks_to_other_ranks(module):
            self.journal.write(NotCompared(self._graphs, "its exchanges with other ranks cannot run twice"))
            self.on_note("collectives")
            self._with_collectives = graphs.eager_twin(module).forward
            collectives.make_local(module)
        return super().on_graph(module, inputs, proceed)

    def compile_graph(self, graph: Graph, module: Any, inputs: list[Any], proceed: Callable[[], Function]) -> Function:
        carrier = self._with_collectives or graphs.eager_twin(module).forward
        twin = Twin(module, inputs, running.arguments_of(cast(Any, proceed)), LARGE)
        if collectives.talks_to_other_ranks(module):
            return lambda *args: carrier(*args, *twin.held)
        with self._drawing_alike(twin):
            twin.compiled = taking_copies(proceed(), twin.held, twin.passed, twin.effects.at_risk)
        pair = _Shadowed(graph, twin, carrier)
        return lambda *args: self._run_both(pair, (*args, *twin.held))

    def _drawing_alike(self, twin: Twin) -> Any:
        """The setting skips a compiler pass, and so would hide that pass's faults in graphs that do not need it."""
        is_needed = twin.is_random and not self.plan.own_draws
        return settings.comparable_randomness() if is_needed else contextlib.nullcontext()

    def _run_both(self, pair: _Shadowed, args: Any) -> Any:
        if not self._can_compare(pair):
            return pair.carrier(*args)
        call = pair.twin.call(pair.twin.copies(args), is_replayed=pair.twin.is_replayed)
        visit = _Visit(pair, call, self.call, args)
        try:
            found = self._check(visit)
        except EagerError as error:
            return self._after_eager_raised(visit, error)
        outputs = pair.carrier(*args)
        if found:
            found.outputs = graphs.leaves(outputs)
        for position, output in enumerate(graphs.leaves(outputs)):
            if getattr(output, "grad_fn", None) is not None:
                output.register_hook(partial(self._reach, visit, position))
                visit.scalars |= {position} if output.dim() == 0 else set()
        return outputs

    def _after_eager_raised(self, visit: _Visit, on_copies: EagerError) -> Any:
        pair = visit.pair
        try:
            outputs = pair.carrier(*visit.inputs)
        except Exception as error:
            if (found := pair.twin.owed_error(visit.call, error)) and not visit.call.raises(pair.twin.compiled):
                self._hold(visit, [Mismatch(found, RAISED, ())])
            raise
        self._give_up(pair, on_copies)
        return outputs

    def _reach(self, visit: _Visit, position: int, gradient: Any) -> None:
        if not visit.reached:
            self._due.append(visit)
        visit.reached[position] = gradient.detach().clone() if self.plan.sought and gradient is not None else None

    def run_call(self, chosen: Function, original: Function, args: Any, kwargs: Any) -> Any:
        result = None
        try:
            result = super().run_call(chosen, original, args, kwargs)
            return result
        except Exception as error:
            if self._is_unseen and self._where[0] == "compile":
                self._try_in_eager(error, original, args, kwargs)
            raise
        finally:
            self._check_gradients()
            self._report(original, result)

    @property
    def _is_unseen(self) -> bool:
        return self.plan.unseen_from is not None and self.call >= self.plan.unseen_from

    def _try_in_eager(self, error: Exception, original: Function, args: Any, kwargs: Any) -> None:
        """A run in eager that gets this far would cost as much again. Call it while the error is handled."""
        with contextlib.suppress(Exception), torch.compiler.set_stance("force_eager"):
            original(*args, **kwargs)
            self._end_with(error)

    def _end_with(self, error: Exception) -> None:
        self._note_error(error)
        self.journal.write(WorkedInEager(self.call))
        self.journal.stop()

    def on_recompile_limit(self) -> None:
        super().on_recompile_limit()
        if self._is_unseen:
            self.journal.write(self._compilation)
            self.journal.stop()

    def on_backward(self, proceed: Callable[[], Any]) -> Any:
        result = super().on_backward(proceed)
        if not getattr(self._inside, "call", False):
            self._move("backward")
            self._check_gradients()
            self._move("script")
            self._report(None, None)
        return result

    def finish(self, script_globals: dict[str, Any] | None = None) -> None:
        self._check_gradients()
        self._report(None, None)
        super().finish(script_globals)

    def _check_gradients(self) -> None:
        """Only for the outputs that the script has really differentiated."""
        due, self._due = self._due, []
        was_inside, self._inside.call = getattr(self._inside, "call", False), True
        for visit in due:
            reached, visit.reached = visit.reached, {}
            with contextlib.ExitStack() as stack:
                for block in ("torch.enable_grad()", *visit.pair.twin.contexts):
                    stack.enter_context(eval(block, {"torch": torch}))
                try:
                    # Random gradients for the logits beside a loss would drown all that comes from the loss.
                    losses = {position: reached[position] for position in reached.keys() & visit.scalars}
                    for given in [losses, reached] if 0 < len(losses) < len(reached) else [reached]:
                        visit.call.cotangents = given
                        if self._check(visit):
                            break
                    else:
                        self._foresee(visit)
                except EagerError as error:
                    self._give_up(visit.pair, error)
        self._inside.call = was_inside

    def _foresee(self, visit: _Visit) -> None:
        """Once for each graph of a script. These are not its own values, so an error on them proves nothing."""
        pair = visit.pair
        if self.plan.sought or pair.is_foreseen or not self._can_compare(pair):
            return
        pair.is_foreseen = True
        if any(map(graphs.is_freed, visit.call.arguments)):
            return
        with contextlib.suppress(Exception), self._drawing_alike(pair.twin):
            call = as_if_trained(visit.call)
            if call and (found := certain_mismatches(call, pair.twin.eager.forward, pair.twin.compiled)):
                place = partial(replace, call=visit.number, site=call_site())
                said = [place(item.difference, in_backward=item.difference.aspect == "gradient") for item in found]
                if program := stored(pair.graph, call.arguments, Keeper(self.plan.values)):
                    self.journal.write(Foreseen(said, program, sorted(call.cotangents) * said[0].in_backward))

    def _can_compare(self, pair: _Shadowed) -> bool:
        return not (pair.broken or self._is_settled or devices.is_capturing())

    def _give_up(self, pair: _Shadowed, error: Exception) -> None:
        """Copies are not the real arguments, so an error on them proves nothing, for or against the compiler."""
        pair.broken = True
        self.journal.write(NotCompared(pair.graph.number, f"comparing it raised {error}".partition("\n")[0][:300]))

    def _check(self, visit: _Visit) -> _Found | None:
        pair = visit.pair
        if not self._can_compare(pair):
            return None
        if any(map(graphs.is_freed, visit.call.arguments)):
            self.journal.write(NotCompared(pair.graph.number, "its inputs were freed before its gradients were due"))
            return None
        try:
            result = self._compare(pair, visit.call)
        except EagerError:
            raise
        except CompiledError as error:
            if self._is_unseen and not pair.twin.is_random:
                self._move("backward" if visit.call.cotangents else "run", pair.graph, restart_clock=False)
                self._keep(pair.graph, visit.call.arguments, Keeper(self.plan.values))
                self._end_with(error.cause)
            self._give_up(pair, error)
            return None
        except Exception as error:
            self._give_up(pair, RuntimeError(f"{type(error).__name__}: {error}"))
            return None
        self.journal.write(Compared(visit.number, result.error, result.noise, sorted(result.excuses)))
        if result.could_hide_a_fault and not result.mismatches:
            self._doubt(visit)
        return self._hold(visit, result.mismatches)

    def _compare(self, pair: _Shadowed, call: Call) -> Comparison:
        twin = pair.twin
        sides = twin.eager.forward, twin.compiled
        if self.plan.own_draws:
            return compare_draws(call, *sides)
        with self._drawing_alike(twin):  # The backward graph is compiled when it first runs, and may draw too.
            result = twin.compare(call, *sides, not pair.suspected)
            if result.mismatches and any(given is not None for given in call.cotangents.values()):
                # A loss such as a plain sum can make a gradient cancel to zero, which no rounding of results moves.
                anew = replace(call, cotangents=dict.fromkeys(call.cotangents))
                lasting = {(m.template, m.operands) for m in compare(anew, *sides).mismatches}
                result.mismatches = [m for m in result.mismatches if (m.template, m.operands) in lasting]
            return result

    def _doubt(self, visit: _Visit) -> None:
        pair, differentiated = visit.pair, sorted(visit.call.cotangents)
        if bool(differentiated) not in pair.doubted:
            pair.doubted.add(bool(differentiated))
            if program := stored(pair.graph, visit.call.arguments, Keeper(self.plan.values)):
                self.journal.write(Doubted(pair.graph.number, visit.number, program, differentiated))

    def _hold(self, visit: _Visit, mismatches: list[Mismatch]) -> _Found | None:
        sought = [item for item in mismatches if item.difference.aspect in self.plan.sought or not self.plan.sought]
        certain = [item for item in sought if not item.difference.may_be_random]
        if not certain and (not sought or visit.pair.suspected):
            return None
        visit.pair.suspected, self._is_settled = True, bool(certain)
        program = stored(visit.pair.graph, visit.call.arguments, Keeper(self.plan.values))
        self._found.append(_Found(visit, certain or sought, program))
        return self._found[-1]

    def _report(self, function: Function | None, result: Any) -> None:
        if not self._found:
            return
        reachable = Reach(self.plan.root, _MAX_NAMED).walk(roots_at_call(function, result))
        names = {id(value): path for path, value in reversed(list(itertools.islice(reachable, _MAX_NAMED)))}
        for found in self._found:
            differences = [_named(item, found, names, self.plan.own_draws) for item in found.mismatches]
            self.journal.write(Mismatched(differences, found.program, sorted(found.visit.call.cotangents)))
        self._found.clear()
        if self._is_settled:
            self.journal.stop()


def _named(mismatch: Mismatch, found: _Found, names: dict[int, str], own_draws: bool) -> Difference:
    visit = found.visit
    values = {"input": visit.inputs, "output": found.outputs}
    operands = [values[part][position] if values[part] else ... for part, position in mismatch.operands]
    is_kept = ".grad" not in mismatch.template or all(getattr(value, "is_leaf", False) for value in operands)
    is_named = is_kept and all(id(value) in names and value is not ... for value in operands)
    paths = [names[id(value)] for value in operands] if is_named else []
    return replace(
        mismatch.difference,
        subject=mismatch.template.format(*paths, again="".join(paths).replace(RESULT, AGAIN)) if is_named else "",
        site=call_site(),
        call=visit.number,
        in_backward=bool(visit.call.cotangents),
        is_random=visit.call.is_random and not own_draws,
    )
