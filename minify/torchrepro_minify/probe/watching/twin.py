"""One compiled graph with its eager twin: what can be run again, on which copies, and what it then shows."""

import contextlib
import sys
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ...wire.differences import Difference
from ..internals import collectives, devices, graphs, running
from ..internals.effects import effects_of
from ..internals.hooks import Function
from ..numerics.alike import Alike
from ..numerics.clones import clone_arguments
from ..numerics.compare import CompiledError, EagerError, Explained, Mismatch, compare
from ..numerics.sides import Call, random_state
from ..numerics.streams import Declined, PrivateStreams, Streams
from ..printing.capture import Capture, ambient_contexts
from . import signals
from .packing import digest, setup_now

_SHARED_FROM = 2**14
"""Bytes from which an input that the graph is proven not to write to is lent to a check, and not copied."""
_ALWAYS_COPIED = 32 * 2**20
"""Bytes of inputs that are worth copying before every run, in case it turns out to need a check."""
_EVER_COPIED = 512 * 2**20
"""Bytes of inputs that are copied for a check."""
_OF_NUMBERS = ("value", "dtype", "shape", "mutation")
_NOT_PLAIN = "takes more than numbers and tensors of strided memory"


@dataclass(eq=False)
class Visit:
    """One run of a graph, with its inputs as they were before it. None of them holds on to an autograd graph."""

    twin: "Twin"
    call: int
    arguments: list[Any]
    state: list[Any] | None
    """Of the random generators, where the graph draws."""
    is_due: bool = False
    was_compared: bool = False
    differentiated: set[int] = field(default_factory=set)

    @property
    def is_intact(self) -> bool:
        """Ask before each reading of its inputs, since the script can free a tensor's memory under it."""
        return not any(map(graphs.is_freed, self.arguments))


def _bytes(value: Any) -> int:
    return int(value.untyped_storage().nbytes()) if graphs.is_plain_tensor(value) else 0


def _is_plain(value: Any) -> bool:
    """A subclass, a generator or any other object would run its own code, or change, in a check."""
    return graphs.is_plain_tensor(value) or type(value) in (bool, int, float, complex, str, type(None))


def _giving_way(function: Function) -> Function:
    def run(*args: Any) -> Any:
        if signals.is_overdue():
            raise Declined("a signal was waiting")
        return function(*args)

    return run


class Twin:
    def __init__(
        self, function: str, module: Any, inputs: list[Any], arguments: dict[str, Any], capture: Capture
    ) -> None:
        """Made before the compiler has had the graph, which it rewrites."""
        self.function, self.capture, self.setup = function, capture, setup_now(arguments)
        self.compiled: Function = module.forward
        nodes = graphs.input_nodes(module)
        calls = [
            node for node in module.graph.nodes if node.op.startswith("call") and torch.is_tensor(graphs.example(node))
        ]
        self.name = digest(
            sorted({(str(getattr(n.target, "__name__", n.target)), *graphs.node_stack(n)[-1:]) for n in calls})
        )
        self.stack = graphs.node_stack(calls[-1]) if calls else []
        self.is_random = graphs.draws_random_numbers(module)
        self._effects = effects = effects_of(module)
        self.can_draw_alike = self.is_random and not effects.draws_in_a_body
        """Eager is given the compiled code's random numbers, until a check finds that they are others."""
        self._is_inductor = arguments.get("backend", "inductor") == "inductor" and not running.leaves_draws_to_eager(
            arguments
        )
        self.is_foreign = bool(effects.foreign)
        self._passed, self._written = len(inputs), effects.at_risk
        is_replayed = running.uses_cuda_graphs(arguments) and any(getattr(v, "is_cuda", False) for v in inputs)
        self.runs_once = (
            "runs as a CUDA graph"
            if is_replayed
            else "may write to tensors that it holds" * any(position >= self._passed for position in self._written)
        )
        """Why the compiled code cannot be given copies, so that its real run has to stand in for a second one."""
        self._eager = _giving_way(graphs.detached_twin(module).forward)
        self._held = [graphs.attribute(module, node) for node in graphs.attribute_nodes(module)]
        values = (value for node in module.graph.nodes for value in graphs.leaves(graphs.example(node)))
        self._devices = {value.device for value in values if isinstance(value, torch.Tensor)}
        self._contexts = ambient_contexts()
        self._explained: Explained = {}
        self._symbols = [
            i for i, node in enumerate(nodes) if isinstance(graphs.example(node), torch.SymInt | torch.SymFloat)
        ]
        self._wrapped = [i for i, node in enumerate(nodes) if graphs.is_wrapped_number(node)]
        self._latest: list[Any] = []
        self.latest: Visit | None = None
        self._copied_bytes, self._input_bytes, self._copies_alone = 0, 0, True
        self.obstacle = "exchanges data with other ranks" if collectives.talks_to_other_ranks(module) else ""
        """Why it cannot be run a second time."""

    def meet(self, args: Sequence[Any]) -> None:
        """At its first run. Dynamo's guards keep all this as it is."""
        given = [*args, *self._held]
        if not all(map(_is_plain, given)):
            self.obstacle = self.obstacle or _NOT_PLAIN
        if foreign := self._effects.foreign:
            self.obstacle = self.obstacle or f"runs `{foreign}`, which is not torch's own and so must not run twice"
        if not self.obstacle:
            self._measure(given)

    def _measure(self, given: Sequence[Any]) -> None:
        tensors = [value for value in given if isinstance(value, torch.Tensor)]
        written = [given[position] for position in self._written]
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
        given = [*args, *self._held] if self._effects.written else ()
        return [given[position] for position in self._effects.written if given[position].dim()]

    def visit(self, args: Sequence[Any], call: int, is_due: bool) -> Visit | None:
        """None where its inputs cannot be kept."""
        self.latest, self._latest = None, []
        if is_due and not self.obstacle:  # Its sizes may have grown.
            self._measure([*args, *self._held])
        if self.obstacle or (self._written and self._copied_bytes > _ALWAYS_COPIED and not is_due):
            return None
        kept = [*args, *self._held]
        if not self._copies_alone:
            kept = clone_arguments(kept, self._written, _SHARED_FROM)
        for position in self._written if self._copies_alone else ():
            value = kept[position]
            kept[position] = value.detach().clone().requires_grad_() if value.requires_grad else value.clone()
        for position, value in enumerate(kept):
            if getattr(value, "grad_fn", None) is not None and position not in self._written:
                kept[position] = value.detach().requires_grad_()
        return Visit(self, call, kept, random_state() if self.is_random else None, is_due)

    def remember(self, visit: Visit) -> None:
        """For `save`. Weights and large tensors are held weakly, so that the script can still free them."""
        if self._copied_bytes > _ALWAYS_COPIED:  # The copies were made for a check, and go with it.
            return
        self.latest = replace(visit, arguments=[])
        self._latest = [
            weakref.ref(value) if type(value) is torch.nn.Parameter or _bytes(value) > _ALWAYS_COPIED else value
            for value in visit.arguments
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
        return PrivateStreams(self._effects.draws, self._effects.draws_in_a_body)

    @contextlib.contextmanager
    def _call(self, visit: Visit) -> Iterator[Call]:
        if not visit.is_intact:
            raise Declined("its inputs had been freed")
        cotangents = dict.fromkeys(() if self.runs_once else visit.differentiated)
        state, streams = visit.state or random_state(), self._streams()
        with devices.memory_given_back(), running.apart_from_the_script(self._contexts):
            yield Call(
                visit.arguments,
                self._written,
                self._passed,
                cotangents,
                state,
                shared_from=_SHARED_FROM,
                streams=streams,
            )

    def works_in_eager(self, visit: Visit) -> bool:
        with self._call(visit) as call, contextlib.suppress(Exception):
            return call.run(self._eager) is not None
        return False

    def _compiled_side(self, real: tuple[Sequence[Any], Any] | None) -> Function:
        def run(*copies: Any) -> Any:
            if real is not None:
                given = [*real[0], *self._held]
                for position in self._written:
                    copies[position].data = given[position].detach().clone()
                return real[1]
            return self.compiled(*copies[: self._passed])

        return _giving_way(run)

    def _mismatches(self, call: Call, compiled: Function) -> list[Mismatch]:
        """Those that other random numbers do not explain."""
        if self.can_draw_alike:
            (alike := Alike(self._eager, call, self._is_inductor)).count_seeds()
            found = compare(call, alike, compiled, explained=self._explained).mismatches
            if not any(item.difference.may_be_random for item in found) or alike.is_so(compiled):
                return found
            self.can_draw_alike = False
        found = compare(call, self._eager, compiled, draws_alike=False, explained=self._explained).mismatches
        return [item for item in found if not item.difference.may_be_random]

    def difference(self, visit: Visit, real: tuple[Sequence[Any], Any] | None = None) -> Difference | None:
        """`real` are the arguments and outputs of the run that has just ended, for a graph that `runs_once`."""
        assert (real is not None) == bool(self.runs_once)
        compiled = self._compiled_side(real)
        with self._call(visit) as call:
            call.distrusted = compiled if real is None and self._input_bytes <= _EVER_COPIED else None
            try:
                mismatches = self._mismatches(call, compiled)
            except EagerError as error:
                if visit.differentiated or isinstance(error.__cause__, NotImplementedError | torch.OutOfMemoryError):
                    raise
                raise CompiledError from error
        differences = (replace(item.difference, may_be_random=False) for item in mismatches)
        # Another thread may draw at any time, and a compiler may drop a draw that nothing uses.
        telling = (
            item for item in differences if item.aspect != "state" and (real is None or item.aspect in _OF_NUMBERS)
        )
        if (first := next(telling, None)) is None:
            return None
        return replace(first, call=visit.call, in_backward=bool(call.cotangents), is_random=call.is_random)
