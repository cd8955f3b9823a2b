"""Simplifies the inputs: their values first, so that none of the user's data remains, then everything else."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torchrepro_minify.candidates.graph.edits import map_tensors, pruned, ranged, substituted, untracked
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Number, Program, Tensor, dense_strides

Change = Callable[[Tensor], Tensor]


def _plain(tensor: Tensor) -> Tensor:
    return replace(tensor, fill="plain", data=None)


def _contiguous(tensor: Tensor) -> Tensor:
    return replace(tensor, stride=dense_strides(tensor.shape), offset=0, storage=0)


def _ordinary(tensor: Tensor) -> Tensor:
    return replace(
        tensor, parameter=False, buffer=False, leaf=True, dynamic=(), offset=tensor.offset if tensor.storage else 0
    )


def _usual_dtype(tensor: Tensor) -> Tensor:
    if tensor.fill == "data" or tensor.storage or tensor.dtype == "bool" or "complex" in tensor.dtype:
        return tensor
    return replace(tensor, dtype="float32" if tensor.is_float else "int64")


def _changed(program: Program, change: Change, name: str | None = None) -> Program:
    return pruned(map_tensors(program, lambda own, tensor: change(tensor) if name in (None, own) else tensor))


def _at_the_worst_element(work: Work) -> Program | None:
    """Fill each input that has the wrong output's shape with its own value at the worst element."""
    difference = work.search.evidence.difference
    if difference is None or difference.worst is None:
        return None

    def fill(tensor: Tensor) -> Tensor:
        is_aligned = tensor.fill == "data" and tensor.shape == difference.shape
        numbers = work.store.numbers(tensor) if is_aligned else None
        if numbers is None:
            return tensor
        value = float(f"{numbers.flat[difference.worst or 0].item():.3g}")
        return replace(tensor, fill="constant", data=None, low=value, high=value)

    return _changed(work.best, fill)


def _with_number_built_in(program: Program, position: int) -> Program | None:
    column = {call[position] for call in program.calls}
    if len(column) > 1 or not isinstance(number := column.pop(), Number):
        return None
    steps = tuple(substituted(step, {program.inputs[position]: number.literal}) for step in program.steps)
    return pruned(replace(program, steps=steps))


def _for_each_input(program: Program, change: Change) -> list[Callable[[], Program]]:
    return [partial(_changed, program, change, name) for name in (None, *program.inputs)]


def simplify_inputs(work: Work) -> None:
    search, needs_gradients = work.search, work.best.backward is not None

    def everything(tensor: Tensor) -> Tensor:
        tensor = _usual_dtype(_ordinary(_contiguous(_plain(tensor))))
        return tensor if needs_gradients else untracked(tensor)

    with_layouts = work.is_first_try("layouts")
    search.first(_changed(work.best, change) for change in ((everything, _plain) if with_layouts else (_plain,)))
    search.attempt(_at_the_worst_element(work))
    for change in (_plain, ranged, *((_ordinary, _contiguous, _usual_dtype) if with_layouts else ())):
        search.sweep(partial(_for_each_input, change=change))
    if not needs_gradients:  # Otherwise an unneeded `requires_grad=True` is not worth a probe for each input.
        search.attempt(_changed(work.best, untracked))
    search.sweep(lambda program: [partial(_with_number_built_in, program, i) for i in range(len(program.inputs))])
