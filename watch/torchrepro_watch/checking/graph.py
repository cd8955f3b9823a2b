"""One watched graph: whether it can be run again without a trace, on which of its inputs, and what it then shows."""

import contextlib
import sys
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from torchrepro_minify.probe.internals import collectives, devices, graphs, outside, running, shards
from torchrepro_minify.probe.internals.hooks import Function
from torchrepro_minify.probe.numerics.compare import CompiledError, EagerError, Mismatch
from torchrepro_minify.probe.numerics.facts import Operand
from torchrepro_minify.probe.numerics.sides import Call, random_state
from torchrepro_minify.probe.numerics.streams import Declined, PrivateStreams, Streams
from torchrepro_minify.probe.numerics.twin import Twin, is_no_duty
from torchrepro_minify.probe.printing.capture import Capture
from torchrepro_minify.probe.printing.tensors import Keeper
from torchrepro_minify.wire.differences import Difference
from torchrepro_minify.wire.graphs import StoredGraph
from torchrepro_watch.capturing import narrowing
from torchrepro_watch.capturing.packing import digest, setup_now
from torchrepro_watch.checking import signals
from torchrepro_watch.checking.apart import Apart
from torchrepro_watch.checking.draws import SharedDraws
from torchrepro_watch.checking.room import Need

_LENT_FROM = 2**14
"""Bytes from which an input that the graph is proven not to write to is lent to a check, and not copied."""
_ALWAYS_COPIED = 32 * 2**20
"""Bytes of inputs that are worth copying before every run, in case it turns out to need a check."""
_EVER_COPIED = 512 * 2**20
"""Bytes of inputs that are copied for a check."""
_OF_NUMBERS = ("value", "dtype", "shape", "mutation")
_NUMBERS = (bool, int, float, complex, str, type(None))
_NOT_PLAIN = "takes more than numbers and tensors of strided memory"


@dataclass(eq=False)
class Visit:
    """One run of a graph, with its inputs as they were before it. None of them holds on to an autograd graph."""

    twin: "WatchedGraph"
    call: int
    arguments: list[Any]
    state: list[Any] | None
    """Of the random generators, where the graph draws."""
    is_due: bool = False
    was_compared: bool = False
    least_error: float = 0
    differentiated: set[int] = field(default_factory=set)
    apart: Apart | None = None
    """For a graph that reaches outside itself."""
    has_returned: bool = False
    """The real run has."""
    unraised: Difference | None = None
    """Eager has raised on its inputs. That is a fault once the real run returns."""
    wrong: Sequence[Operand] = ()
    """The outputs, and the inputs, in whose values or gradients its check has found a fault."""

    @property
    def is_intact(self) -> bool:
        """Ask before each reading of its inputs, since the script can free a tensor's memory under it."""
        return not any(map(graphs.is_freed, self.arguments))


def _bytes(value: Any) -> int:
    return int(value.untyped_storage().nbytes()) if graphs.is_plain_tensor(value) else 0


def _is_plain(value: Any) -> bool:
    """A subclass, a generator or any other object would run its own code, or change, in a check."""
    return graphs.is_plain_tensor(value) or type(value) in _NUMBERS or shards.is_layout(value)


def _giving_way(function: Function) -> Function:
    def run(*args: Any) -> Any:
        if signals.is_overdue():
            raise Declined("a signal was waiting")
        return function(*args)

    return run


class WatchedGraph(Twin):
    def __init__(
        self, function: str, module: Any, inputs: list[Any], arguments: dict[str, Any], capture: Capture
    ) -> None:
        self._opened = outside.opened(module) if running.calls_through_the_dispatcher(arguments) else None
        super().__init__(module, inputs, arguments, _LENT_FROM, self._opened)
        self.function, self.capture, self.setup = function, capture, setup_now(arguments)
        nodes = graphs.input_nodes(module)
        calls = [
            node for node in module.graph.nodes if node.op.startswith("call") and torch.is_tensor(graphs.example(node))
        ]
        self.name = digest(
            sorted({(str(getattr(n.target, "__name__", n.target)), *graphs.node_stack(n)[-1:]) for n in calls})
        )
        self.stack = graphs.node_stack(calls[-1]) if calls else []
        self._need = Need(module)
        self.is_taped = bool(self._opened and self._opened.nodes)
        """A check needs what its custom ops gave in the real run."""
        self.can_draw_alike = self.is_random and not self.effects.draws_in_a_body
        """Eager is given the compiled code's random numbers, until a check finds that they are others."""
        is_inductor = arguments.get("backend", "inductor") == "inductor"
        self._draws = SharedDraws(self, is_inductor and not running.leaves_draws_to_eager(arguments))
        self.is_foreign = bool(self.effects.foreign) or self.is_taped
        self._written = self.effects.at_risk
        self.runs_once = (
            "runs as a CUDA graph"
            if self.is_replayed
            else "may write to tensors that it holds" * any(position >= self.passed for position in self._written)
        )
        """Why the compiled code cannot be given copies, so that its real run has to stand in for a second one."""
        through = self._opened and self._opened.differentiated
        self.why_no_gradients = self.runs_once or (f"pass through `{through}`" if through else "")
        values = (value for node in module.graph.nodes for value in graphs.leaves(graphs.example(node)))
        self._devices = {value.device for value in values if isinstance(value, torch.Tensor)}
        self._symbols = [
            i for i, node in enumerate(nodes) if isinstance(graphs.example(node), torch.SymInt | torch.SymFloat)
        ]
        self._wrapped = [i for i, node in enumerate(nodes) if graphs.is_wrapped_number(node)]
        self._latest: list[Any] = []
        self._weak: list[bool] = []
        self.latest: Visit | None = None
        self._copied_bytes, self._input_bytes, self._copies_alone = 0, 0, True
        self.obstacle = ""
        """Why it cannot be run a second time."""
        if collectives.talks_to_other_ranks(module) and not self._opened:
            self.obstacle = "exchanges data with other ranks"
        elif self._opened and (self.is_replayed or self._opened.has_spread_draws):
            self.obstacle = "reaches outside itself from a CUDA graph" if self.is_replayed else "draws across ranks"

    def _given(self, args: Sequence[Any]) -> list[Any]:
        given = [*args, *self.held]
        return list(map(shards.local, given)) if self._opened and self._opened.is_spread else given

    def meet(self, args: Sequence[Any]) -> None:
        """At its first run. Dynamo's guards keep all this as it is."""
        given = self._given(args)
        if not all(map(_is_plain, given)):
            self.obstacle = self.obstacle or _NOT_PLAIN
        if foreign := self.effects.foreign:
            self.obstacle = self.obstacle or f"runs `{foreign}`, which is not torch's own and so must not run twice"
        if not self.obstacle:
            self._measure(given)

    def _measure(self, given: Sequence[Any]) -> None:
        tensors = [value for value in given if isinstance(value, torch.Tensor)]
        written = [given[position] for position in self._written]
        self._weak = [type(value) is torch.nn.Parameter or _bytes(value) > _ALWAYS_COPIED for value in given]
        self._copied_bytes, self._input_bytes = sum(map(_bytes, written)), sum(map(_bytes, tensors))
        users = Counter(value.untyped_storage().data_ptr() for value in tensors)
        self._copies_alone = all(
            users[v.untyped_storage().data_ptr()] == 1 and v.is_contiguous() and v.is_leaf for v in written
        )
        if self._copied_bytes > _EVER_COPIED:
            self.obstacle = f"may write to {self._copied_bytes / 2**20:,.0f} MiB of inputs, too much to copy"

    def numbers(self, args: Sequence[Any]) -> tuple[float, ...]:
        """The sizes and scalars that this graph takes any value of."""
        return (*[args[i] for i in self._symbols], *[args[i].item() for i in self._wrapped])

    def written_among(self, args: Sequence[Any]) -> list[Any]:
        """What an optimiser's graph makes is in these. Running statistics that went wrong show in the outputs too."""
        given = [*args, *self.held] if self.effects.written else ()
        return [given[position] for position in self.effects.written if given[position].dim()]

    def visit(self, args: Sequence[Any], call: int, is_due: bool) -> Visit | None:
        """None where its inputs cannot be kept."""
        self.latest, self._latest = None, []
        if is_due and not self.obstacle:  # Its sizes may have grown.
            self._measure(self._given(args))
        if self.obstacle or (not is_due and (self.is_taped or self._copied_bytes > _ALWAYS_COPIED)):
            return None
        kept, apart = self._given(args), Apart(self._opened, [*args, *self.held]) if self._opened else None
        if not self._copies_alone:
            kept = self.copies(kept)
        for position in self._written if self._copies_alone else ():
            value = kept[position]
            kept[position] = value.detach().clone().requires_grad_() if value.requires_grad else value.clone()
        for position, value in enumerate(kept):
            if getattr(value, "grad_fn", None) is not None and position not in self._written:
                kept[position] = value.detach().requires_grad_()
        return Visit(self, call, kept, random_state() if self.is_random else None, is_due, apart=apart)

    def remember(self, visit: Visit) -> None:
        """For `save`. Weights and large tensors are held weakly, so that the script can still free them."""
        if self._copied_bytes > _ALWAYS_COPIED or self.is_taped:  # The copies were made for a check, and go with it.
            return
        self.latest = replace(visit, arguments=[])
        self._latest = [
            weakref.ref(value) if is_weak else value for value, is_weak in zip(visit.arguments, self._weak, strict=True)
        ]

    def forget(self) -> None:
        self.latest, self._latest = None, []

    def recalled(self) -> Visit | None:
        arguments = [value() if isinstance(value, weakref.ref) else value for value in self._latest]
        if self.latest is None or any(value is None or graphs.is_freed(value) for value in arguments):
            return None
        return replace(self.latest, arguments=arguments, was_compared=False)

    def _streams(self) -> Streams:
        """The process's generators can be put back only if nothing else draws from them meanwhile."""
        shared = Streams()
        if len(sys._current_frames()) == 1 and self._devices <= {one.device for one in shared.generators}:
            return shared
        return PrivateStreams(self.effects.draws, self.effects.draws_in_a_body)

    @contextlib.contextmanager
    def _call(self, visit: Visit) -> Iterator[Call]:
        if not visit.is_intact:
            raise Declined("its inputs had been freed")
        cotangents = dict.fromkeys(() if self.why_no_gradients else visit.differentiated)
        state, streams = visit.state or random_state(), self._streams()
        alone = visit.apart.alone() if visit.apart else contextlib.nullcontext()
        with devices.memory_given_back(), running.apart_from_the_script(self.contexts), alone:
            yield self.call(
                visit.arguments, cotangents=cotangents, state=state, streams=streams, least_error=visit.least_error
            )

    def _eager_side(self, visit: Visit) -> Function:
        function = visit.apart.eager if visit.apart else self.eager.forward

        def run(*copies: Any) -> Any:
            """A variation in float64 needs more room than the first run did."""
            self._need.ask(copies, bool(visit.differentiated), self._copied_bytes)
            return function(*copies)

        return _giving_way(run)

    def works_in_eager(self, visit: Visit) -> bool:
        with self._call(visit) as call, contextlib.suppress(Exception):
            return call.run(self._eager_side(visit)) is not None
        return False

    def described(self, visit: Visit, keeper: Keeper) -> StoredGraph | None:
        if not visit.is_intact:
            return None
        if visit.apart:
            with running.apart_from_the_script(self.contexts), contextlib.suppress(Declined):
                return visit.apart.described(visit.arguments, keeper, [])
            return None
        return self.capture.describe(visit.arguments, keeper)

    def narrowed(self, visit: Visit, keeper: Keeper) -> StoredGraph | None:
        """The guilty stretch with its real inputs, where a capture has no room for all the graph's."""
        if self._input_bytes <= keeper.allowance or not visit.wrong or visit.apart or self.runs_once:
            return None

        def drawing_alike(function: Function) -> Function:
            return self._draws.given_to(_giving_way(function), call) if self.can_draw_alike else _giving_way(function)

        # The whole graph is packed all the same.
        with contextlib.suppress(Exception, Declined), self._call(visit) as call:
            call.cotangents, compiled = {}, self._compiled_side(visit, None)
            call.distrusted = compiled if self._input_bytes <= _EVER_COPIED else None
            if any(part == "output" for part, _ in visit.wrong):
                place = narrowing.last_right_value(self.eager, call, drawing_alike, compiled)
            else:
                place = narrowing.last_wrong_gradient(self.eager, [position for _, position in visit.wrong])
            capture, inputs = narrowing.cut_out(self.eager, call, drawing_alike, place, self.contexts)
            return capture.describe(inputs, keeper)
        return None

    def _compiled_side(self, visit: Visit, real: tuple[Sequence[Any], Any] | None) -> Function:
        compiled = visit.apart.compiled(self.compiled) if visit.apart else self.compiled

        def run(*copies: Any) -> Any:
            if real is not None:
                given = self._given(real[0])
                for position in self._written:
                    copies[position].data = given[position].detach().clone()
                return graphs.map_leaves(shards.local, real[1])
            return compiled(*copies[: self.passed])

        return _giving_way(run)

    def _mismatches(self, call: Call, eager: Function, compiled: Function) -> list[Mismatch]:
        """Those that other random numbers do not explain."""
        if self.can_draw_alike:
            if (found := self._draws.mismatches(call, eager, compiled)) is not None:
                return found
            self.can_draw_alike = False
        found = self.compare(call, eager, compiled, draws_alike=False).mismatches
        return [item for item in found if not item.difference.may_be_random]

    def _unraised(self, call: Call, error: EagerError) -> Difference | None:
        """Eager may refuse a copy that it is to write to, or a value that stands in for another rank's."""
        is_exact = not (self._opened or self._written or self.is_random)
        return self.owed_error(call, error.cause) if is_exact else None

    def difference(self, visit: Visit, real: tuple[Sequence[Any], Any] | None = None) -> Difference | None:
        """`real` are the arguments and outputs of the run that has just ended, for a graph that `runs_once`."""
        assert (real is not None) == bool(self.runs_once)
        compiled = self._compiled_side(visit, real)
        with self._call(visit) as call:
            is_copied = real is None and self._input_bytes <= _EVER_COPIED
            call.distrusted = compiled if is_copied else None
            self._need.ask(
                call.arguments, bool(call.cotangents), self._input_bytes if is_copied else self._copied_bytes
            )
            try:
                mismatches = self._mismatches(call, self._eager_side(visit), compiled)
            except EagerError as error:
                if unraised := self._unraised(replace(call, cotangents={}), error):
                    visit.unraised = replace(unraised, call=visit.call)
                    return visit.unraised if visit.has_returned else None
                if visit.differentiated or is_no_duty(error.cause):
                    raise
                raise CompiledError(error.cause) from error
        visit.wrong = [operand for item in mismatches for operand in item.operands]
        differences = (replace(item.difference, may_be_random=False) for item in mismatches)
        # Another thread may draw at any time, and a compiler may drop a draw that nothing uses.
        telling = (
            item for item in differences if item.aspect != "state" and (real is None or item.aspect in _OF_NUMBERS)
        )
        if (first := next(telling, None)) is None:
            return None
        return replace(first, call=visit.call, in_backward=bool(call.cotangents), is_random=call.is_random)
