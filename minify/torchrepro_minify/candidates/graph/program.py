"""A candidate of the graph route: a function of straight-line steps, and the calls to make of it."""

import ast
import functools
import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.candidates.text import count_lines
from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.runtime.places import Line
from torchrepro_minify.wire.graphs import StoredGraph, StoredStep, StoredValue

Fill = Literal["data", "range", "constant", "plain"]
"""The user's own values; random ones in their range; one repeated value; whatever is shortest to write."""
_FILL_COST = {"data": 3, "range": 2, "constant": 1, "plain": 0}


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int = 0
    dtype: str = "float32"
    device: str = "cpu"
    requires_grad: bool = False
    leaf: bool = True
    parameter: bool = False
    low: float = -1
    high: float = 1
    storage: int = 0
    """Inputs with one number other than 0 share their memory."""
    data: str | None = None
    """The name of its bytes among the recorded values."""
    dynamic: tuple[int, ...] = ()
    buffer: bool = False
    fill: Fill = "range"

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype

    @property
    def is_contiguous(self) -> bool:
        pairs = zip(self.shape, self.stride, dense_strides(self.shape), strict=True)
        return self.numel == 0 or all(size == 1 or step == dense for size, step, dense in pairs)

    @property
    def oddities(self) -> int:
        usual = self.dtype in ("float32", "int64", "bool")
        flags = (not self.is_contiguous, self.storage, self.requires_grad, self.parameter, not self.leaf, not usual)
        return sum(map(bool, flags)) + len(self.dynamic) + bool(self.offset) + self.buffer


@dataclass(frozen=True)
class Number:
    literal: str


Value = Tensor | Number
Values = list[dict[str, Value]]
"""For each call, what every variable held in an eager run."""


def dense_strides(shape: tuple[int, ...], order: tuple[int, ...] | None = None) -> tuple[int, ...]:
    """`order` lists the dimensions from the outermost in memory to the innermost."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(order or range(len(shape))):
        strides[dim], step = step, step * max(1, shape[dim])
    return tuple(strides)


def value_from(stored: StoredValue) -> Value:
    if stored.literal is not None:
        return Number(stored.literal)
    given = {part.name: getattr(stored, part.name) for part in fields(Tensor) if part.name != "fill"}
    return Tensor(**given, fill="data" if stored.data else "constant" if stored.low == stored.high else "range")


@functools.lru_cache(maxsize=2**16)
def names_in(code: str) -> tuple[str, ...]:
    nodes = sorted((n for n in ast.walk(parse(code)) if isinstance(n, ast.Name)), key=lambda node: node.col_offset)
    return tuple(dict.fromkeys(node.id for node in nodes))


@dataclass(frozen=True)
class Step:
    name: str
    code: str
    """An expression, which is assigned to `name` unless this is a `statement`. Functions may come before it."""
    statement: bool = False
    contexts: tuple[str, ...] = ()
    counts: bool = True
    """Whether it is a tensor op, and not a size or an index."""
    origin: tuple[Line, ...] = field(default=(), compare=False)
    draws: bool = False
    writes: bool = False

    @property
    def uses(self) -> tuple[str, ...]:
        return names_in(self.code)

    @property
    def has_effect(self) -> bool:
        return self.statement or self.writes

    @cached_property
    def op(self) -> str:
        node = parse(self.code).body[-1]
        if not isinstance(node, ast.Expr):
            return "setitem" if isinstance(node, ast.Assign) else "inplace"
        value = node.value
        if isinstance(value, ast.Call):
            parts = ast.unparse(value.func).split(".")
            return parts[3] if parts[:2] == ["torch", "ops"] else parts[-1]
        if isinstance(value, ast.BinOp | ast.UnaryOp | ast.Compare):
            name = type(value.ops[0] if isinstance(value, ast.Compare) else value.op).__name__.lower()
            return {"mult": "mul", "div": "truediv", "matmult": "matmul", "usub": "neg", "uadd": "pos"}.get(name, name)
        return value.attr if isinstance(value, ast.Attribute) else "getitem"


@dataclass(frozen=True)
class Program:
    inputs: tuple[str, ...]
    calls: tuple[tuple[Value, ...], ...]
    """The last call is the one that fails. Those before it put the compiler in the state that it needs."""
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]
    contexts: tuple[str, ...] = ()
    backward: Literal["sum", "random"] | None = None
    setup: Setup = field(default_factory=Setup)
    classes: tuple[str, ...] = ()
    """The autograd functions that its steps apply."""

    @property
    def ops(self) -> int:
        return sum(step.counts + step.code.count("\n    ") - step.code.count("    return ") for step in self.steps)

    @property
    def tensors(self) -> list[Tensor]:
        return [value for call in self.calls for value in call if isinstance(value, Tensor)]

    @cached_property
    def size(self) -> tuple[float, ...]:
        setup = len(self.setup.settings) + len(self.setup.arguments) + len(self.contexts)
        return (
            self.ops,
            len(self.steps) + sum(map(count_lines, self.classes)),
            len(self.calls),
            [None, "sum", "random"].index(self.backward),
            len(self.outputs),
            setup + sum(len(step.contexts) for step in self.steps),
            len(self.inputs),
            sum(_FILL_COST[tensor.fill] + tensor.oddities for tensor in self.tensors),
            sum(tensor.numel for tensor in self.tensors),
            sum(len(tensor.shape) for tensor in self.tensors),
            sum(len(step.code) for step in self.steps),
        )


def _fields_of(step: Step | StoredStep) -> dict[str, Any]:
    return {part.name: getattr(step, part.name) for part in fields(Step)}


def as_stored(program: Program) -> StoredGraph:
    """Without its setup. Values that are not the user's own become random ones in their range."""

    def value(name: str, given: Value) -> StoredValue:
        return StoredValue(name, **{part: item for part, item in vars(given).items() if part != "fill"})

    calls = [list(map(value, program.inputs, call)) for call in program.calls]
    steps = [StoredStep(**_fields_of(step)) for step in program.steps]
    return StoredGraph(calls, steps, list(program.outputs), list(program.contexts), classes=list(program.classes))


def program_from(graph: StoredGraph, setup: Setup) -> Program:
    steps = tuple(Step(**_fields_of(step)) for step in graph.steps)
    inputs = tuple(value.name for value in graph.calls[-1])
    calls = tuple(tuple(map(value_from, call)) for call in graph.calls)
    return Program(inputs, calls, steps, tuple(graph.outputs), tuple(graph.contexts), None, setup, tuple(graph.classes))
