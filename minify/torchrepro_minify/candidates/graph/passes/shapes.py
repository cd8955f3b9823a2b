"""Shrinks equal dimensions together, with the literals that match them."""

import re
from collections.abc import Mapping
from dataclasses import replace

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.edits import map_tensors
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program, Tensor, dense_strides

_SIZES = (2, 3, 8, 17)
"""Shrinking is not monotonic: 8 fills a vector, and 17 leaves a tail after one."""
_SMALL_ENOUGH, _VECTOR = 4, 8
_LARGE, _LONG = 2**24, 256
_INTEGER = re.compile(r"(?<![\w.\-])\d+(?![\w.])")


def _resized(tensor: Tensor, sizes: Mapping[int, int], store: DataStore, from_end: bool) -> Tensor:
    shape = tuple(sizes.get(size, size) for size in tensor.shape)
    if not tensor.is_float and tensor.fill != "data":  # An index must stay within the dimension that it indexes.
        bounds = [new - 1 for old, new in sorted(sizes.items()) if old // 2 <= tensor.high < old]
        high = min([tensor.high, *bounds[:1]])
        tensor = replace(tensor, low=min(tensor.low, high), high=high)
    if shape == tensor.shape:
        return tensor
    if tensor.fill == "data":
        tensor = store.cut(tensor, tuple(slice(-size, None) if from_end else slice(size) for size in shape))
    order = tuple(sorted(range(len(shape)), key=lambda dim: -tensor.stride[dim]))
    was_dense = all(
        n == 1 or a == b
        for n, a, b in zip(tensor.shape, tensor.stride, dense_strides(tensor.shape, order), strict=True)
    )
    if tensor.is_contiguous and not tensor.storage:
        return replace(tensor, shape=shape, stride=dense_strides(shape))
    return replace(
        tensor, shape=shape, stride=dense_strides(shape, order) if was_dense and not tensor.storage else tensor.stride
    )


def resized(program: Program, sizes: Mapping[int, int], store: DataStore, from_end: bool = False) -> Program:
    def literal(match: re.Match[str]) -> str:
        """A small number is more likely a dimension's index or a kernel's width than a size."""
        return str(sizes.get(int(match[0]), match[0])) if int(match[0]) > _SMALL_ENOUGH else match[0]

    steps = tuple(replace(step, code=_INTEGER.sub(literal, step.code)) for step in program.steps)
    return map_tensors(replace(program, steps=steps), lambda _, tensor: _resized(tensor, sizes, store, from_end))


def _lengths(program: Program, above: int) -> list[int]:
    return sorted({size for tensor in program.tensors for size in tensor.shape if size > above}, reverse=True)


def scale_down(work: Work) -> None:
    """First of all for a large model, whose weights every probe must make. One factor keeps the sizes' ratios."""
    program = work.best
    if sum(tensor.numel for tensor in program.tensors) > _LARGE:
        long = _lengths(program, _LONG)
        factors = [factor for factor in (64, 8) if any(length % factor == 0 for length in long)]
        scaled = ({length: length // factor for length in long if length % factor == 0} for factor in factors)
        work.search.first(resized(program, sizes, work.store) for sizes in scaled)


def shrink_shapes(work: Work) -> None:
    search, store, program = work.search, work.store, work.best
    has_data = any(tensor.fill == "data" for tensor in program.tensors)
    if not work.is_first_try("shapes") and not has_data:
        return
    distinct = {size: 2 + rank for rank, size in enumerate(reversed(_lengths(program, 1)))}
    least, vectors = (dict.fromkeys(_lengths(program, target), target) for target in (2, _VECTOR))
    # Where the values ship, every element counts. Otherwise 8 reads as well as 3, and more faults survive it.
    plans = (least, distinct, vectors) if has_data else (least, vectors, distinct)
    search.first(resized(program, sizes, store) for sizes in plans)
    for length in _lengths(work.best, _SMALL_ENOUGH if has_data else _VECTOR):
        program = work.best
        search.first(resized(program, {length: size}, store) for size in _SIZES if size < length)
    if has_data or sum(tensor.numel for tensor in work.best.tensors) > 2**20:
        _halve_lengths(work)


def _halve_lengths(work: Work) -> None:
    """Where values matter, the ones that do may lie in either half."""
    stuck: set[int] = set()
    while lengths := [length for length in _lengths(work.best, 1) if length not in stuck]:
        program, half = work.best, {lengths[0]: (lengths[0] + 1) // 2}
        if work.search.first(resized(program, half, work.store, from_end) for from_end in (False, True)) is None:
            stuck.add(lengths[0])
