"""Prints one of Dynamo's graphs as assignments in public torch code.

A graph shrinks best when it is flat, so the bodies of checkpoints and custom autograd functions can be inlined. The
result of a node that cannot be printed becomes an input. The first probe shows whether the fault survived that.
"""

import builtins
import functools
import itertools
import keyword
import math
import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...wire.graphs import StoredStep, StoredValue
from ..internals import graphs, traits
from ..internals.graphs import example
from . import bodies
from .tensors import layout, number_text

_BINARY = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_UNARY = {"neg": "-", "pos": "+", "invert": "~", "not": "not "}
_NAMESPACES = ("torch", "torch.linalg", "torch.fft", "torch.special", "torch.nn.init", "torch.nn.functional")
_SAME_IN_F = ("pad", "hardswish", "hardsigmoid", "mish", "silu", "relu6", "hardtanh", "glu", "leaky_relu")
"""Native functions whose public wrappers take the same arguments."""
_INLINED, _ALWAYS_INLINED = ("tag_activation_checkpoint", "autograd_function_apply"), ("invoke_subgraph", "wrap")
_RESERVED = {"torch", "F", "math", "operator", "fn", *vars(builtins), *keyword.kwlist}
_SIZE_SOURCE = re.compile(r"(.+)\.(size|stride)\(\)\[(\d+)\]")


class UnprintableError(Exception):
    pass


@dataclass(frozen=True)
class Input:
    """One of the graph's arguments, by its `position` and its `source` in the frame, or else a `stand_in`."""

    name: str
    position: int = -1
    source: str = ""
    dynamic: tuple[int, ...] = ()
    is_number: bool = False
    stand_in: StoredValue | None = None


@functools.cache
def _public_names() -> dict[int, str]:
    names: dict[int, str] = {}
    for path in reversed(_NAMESPACES):
        module = functools.reduce(getattr, path.split(".")[1:], torch)
        prefix = "F" if path == "torch.nn.functional" else path
        for name, value in sorted(vars(module).items(), key=lambda item: item[0] == getattr(item[1], "__name__", "")):
            preferred = prefix == "torch" and names.get(id(value), "").startswith("F.")
            if callable(value) and not preferred and (prefix == "torch" or not name.startswith("_")):
                names[id(value)] = f"{prefix}.{name}"
    return names


def public_name(function: Any) -> str | None:
    """How code with `import torch` and `import torch.nn.functional as F` names one of torch's functions."""
    if name := graphs.operator_name(function):
        return None if graphs.is_foreign_operator(name) else name
    if id(function) in _public_names():
        return _public_names()[id(function)]
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None) or ""
    if module == "torch._C._nn" and name in _SAME_IN_F:
        return f"F.{name}"
    if getattr(torch.Tensor, name, None) is function:
        return f"torch.Tensor.{name}"
    for prefix, holder in (("", builtins), ("math.", math), ("operator.", operator)):
        if getattr(holder, name, None) is function:
            return prefix + name
    if module.startswith("torch.") and not re.search("_functorch|_dynamo", module):
        holder = functools.reduce(lambda part, step: getattr(part, step, None), module.split(".")[1:], torch)
        return f"{module}.{name}" if getattr(holder, name, None) is function else None
    return None


class Printer:
    def __init__(self, module: Any, own_operators: Collection[str] = (), inlines: bool = True) -> None:
        self._inlined = _ALWAYS_INLINED + (_INLINED if inlines else ())
        self._modules = [module]
        """The graph, and the bodies that are being printed as functions."""
        self.has_inlined = False
        self.classes: list[str] = []
        self._own_operators = tuple(f"torch.ops.{namespace}." for namespace in own_operators)
        self.inputs: list[Input] = []
        self.steps: list[StoredStep] = []
        self.approximated: list[str] = []
        self._values: dict[Any, Any] = {}
        self._numbers = set(filter(graphs.is_wrapped_number, graphs.input_nodes(module)))
        """Nodes that are tensors in the graph, and Python numbers in print."""
        self._taken = set(_RESERVED)
        self._outer_grad = self._grad = torch.is_grad_enabled()
        self._blocks: list[str] = []
        self._bind_inputs(graphs.input_nodes(module))
        self.outputs: list[str] = [text for text in graphs.leaves(self._walk(module)) if text in self._taken]

    def _name(self, node: Any) -> str:
        name = re.sub(r"^(l|g)_|_?(modules|parameters|buffers)_|self_", "_", node.name.lower())
        name = re.sub("_+", "_", name).strip("_")
        if not name.isidentifier():
            name = f"t{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self._values[node] = name
        return name

    def _bind_inputs(self, nodes: list[Any]) -> None:
        by_source = {graphs.source_name(node): node for node in nodes}
        sizes = []
        for position, node in enumerate(nodes):
            source, value = graphs.source_name(node), example(node)
            if (size := _SIZE_SOURCE.fullmatch(source)) and size[1] in by_source:
                sizes.append((node, size))
            elif isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat):
                shape = value.shape if isinstance(value, torch.Tensor) else ()
                dynamic = tuple(dim for dim, length in enumerate(shape) if not isinstance(length, int))
                self.inputs.append(Input(self._name(node), position, source, dynamic, graphs.is_wrapped_number(node)))
        for node, size in sizes:
            self._emit(node, f"{self._values[by_source[size[1]]]}.{size[2]}({size[3]})")

    def _walk(self, module: Any, keeps_grad_mode: bool = False) -> Any:
        """An autograd function turns gradients off in its body, which inlined must stay differentiable."""
        for node in module.graph.nodes:
            if node.op == "output":
                return graphs.map_leaves(lambda leaf: self._values.get(leaf, "None"), node.args[0])
            if change := graphs.context_change(node):
                if not (keeps_grad_mode and change[0] == "grad"):
                    self._switch(*change)
            elif node.op != "placeholder" and node not in self._values:
                try:
                    self._print(module, node)
                except UnprintableError:
                    if self._modules[1:]:
                        raise
                    self._stand_in(node)
        return None

    def _switch(self, kind: str, detail: Any) -> None:
        if kind == "grad":
            self._grad = detail
        elif kind == "enter":
            self._blocks.append(detail)
        elif self._blocks:
            self._blocks.pop()

    def _stand_in(self, node: Any) -> None:
        value = example(node)
        if node.op != "get_attr":
            self.approximated.append(str(getattr(node.target, "__name__", node.target)))
        if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
            described = replace(layout(value), leaf=True)
            if None not in (*described.shape, *described.stride, described.offset):
                self.inputs.append(Input(self._name(node), stand_in=described))

    def _emit(self, node: Any, code: str, is_statement: bool = False) -> None:
        grad = [] if self._grad == self._outer_grad else ["torch.enable_grad()" if self._grad else "torch.no_grad()"]
        origin = tuple((frame.file, frame.line) for frame in graphs.node_stack(node))
        contexts = (*grad, *self._blocks)
        step = StoredStep(self._name(node), code, is_statement, contexts, origin, _counts(node), *traits.of(node))
        self.steps.append(step)

    def _print(self, module: Any, node: Any) -> None:
        first = node.args[0] if node.args and isinstance(node.args[0], torch.fx.Node) else None
        if graphs.is_higher_order(node.target) and node.target.name().startswith(self._inlined) and first is not None:
            self._inline(module, node, getattr(module, first.target))
        elif graphs.is_higher_order(node.target):
            self._print_higher_order(module, node)
        elif node.op == "get_attr" and isinstance(graphs.attribute(module, node), torch.fx.GraphModule):
            self._values[node] = graphs.attribute(module, node)
        elif node.target is operator.getitem and isinstance(self._values.get(first), list | tuple):
            self._values[node] = self._values[first][node.args[1]]
        elif node.target == "item" and first in self._numbers:
            self._values[node] = self._values[first]
        elif node.op == "call_method":
            self._emit(node, f"{self.text(node.args[0])}.{node.target}({self._arguments(node.args[1:], node.kwargs)})")
        elif node.op != "call_function":
            raise UnprintableError
        elif not self._print_operator(node):
            name = graphs.operator_name(node.target) or ""
            if not name.startswith(self._own_operators) and not (name := public_name(node.target) or ""):
                raise UnprintableError
            is_for_its_effect = example(node) is None and not node.users
            self._emit(node, f"{name}({self._arguments(node.args, node.kwargs)})", is_for_its_effect)

    def fresh(self, wish: str) -> str:
        name = next(
            name for name in (f"{wish}{number or ''}" for number in itertools.count()) if name not in self._taken
        )
        self._taken.add(name)
        return name

    def body(self, graph: Any, arguments: Sequence[str]) -> tuple[list[str], Any]:
        module = self._values[graph]
        for parameter, text in zip(reversed(self._parameters(module)), reversed(arguments), strict=False):
            self._values[parameter] = text
        outer, self.steps = self.steps, []
        self._modules.append(module)
        try:
            results = self._walk(module, keeps_grad_mode=True)
            return [line for step in self.steps for line in _lines(step)], results
        finally:
            self._modules.pop()
            self.steps = outer

    def _print_higher_order(self, module: Any, node: Any) -> None:
        try:
            if node.target.name() == "autograd_function_apply":
                definition, call = bodies.autograd_function(self, node)
                self.classes.append(definition)
            else:
                call = bodies.printed(self, module, node)
        except (TypeError, ValueError, LookupError) as error:  # This torch passes it other arguments.
            raise UnprintableError from error
        self._emit(node, call)

    def _parameters(self, body: Any) -> list[Any]:
        for part in body.graph.nodes:  # One body may be called many times.
            self._values.pop(part, None)
            self._numbers.discard(part)
        return [part for part in body.graph.nodes if part.op == "placeholder"]

    def _inline(self, module: Any, node: Any, body: Any) -> None:
        for parameter, argument in zip(reversed(self._parameters(body)), reversed(node.args), strict=False):
            self._values[parameter] = self.text(argument)
            if isinstance(argument, torch.fx.Node) and argument in self._numbers:
                self._numbers.add(parameter)
        self.has_inlined |= node.target.name() in _INLINED
        results = self._walk(body, keeps_grad_mode=True)
        self._values[node] = results[0] if node.target.name() == "autograd_function_apply" else results

    def _print_operator(self, node: Any) -> bool:
        if attribute := graphs.attribute_read(node):
            self._emit(node, f"{self.text(node.args[0])}.{attribute}")
            return True
        if getattr(node.target, "__module__", None) != "_operator":
            return False
        name = node.target.__name__.rstrip("_")
        if name in ("getitem", "setitem"):
            place = f"{self._operand(node.args[0])}[{self._index(node.args[1])}]"
            writes = name == "setitem"
            self._emit(node, f"{place} = {self.text(node.args[2])}" if writes else place, writes)
            return True
        operands = [self._operand(argument) for argument in node.args]
        if name in _UNARY:
            self._emit(node, _UNARY[name] + operands[0])
        elif name in _BINARY:
            self._emit(node, f" {_BINARY[name]} ".join(operands))
        elif name[0] == "i" and name[1:] in _BINARY:
            if isinstance(node.args[0], torch.fx.Node) and isinstance(example(node.args[0]), torch.Tensor):
                self._emit(node, f" {_BINARY[name[1:]]}= ".join(operands), True)
                self._values[node] = operands[0]
            else:
                self._emit(node, f" {_BINARY[name[1:]]} ".join(operands))
        else:
            return False
        return True

    def _operand(self, value: Any) -> str:
        text = self.text(value)
        return f"({text})" if text.startswith("-") else text

    def _arguments(self, args: Any, kwargs: Any) -> str:
        return ", ".join([*map(self.text, args), *(f"{name}={self.text(value)}" for name, value in kwargs.items())])

    def _index(self, value: Any) -> str:
        if isinstance(value, tuple) and value:
            parts = [self.text(v) if isinstance(v, tuple) else self._index(v) for v in value]
            return ", ".join(parts) if parts[1:] else f"{parts[0]},"
        if isinstance(value, slice):
            parts = ["" if part is None else self.text(part) for part in (value.start, value.stop, value.step)]
            return ":".join(parts if parts[2] else parts[:2])
        return self.text(value)

    def text(self, value: Any) -> str:
        if isinstance(value, torch.fx.Node):
            if not isinstance(self._values.get(value), str) or self._values[value] == "None":
                raise UnprintableError
            return str(self._values[value])
        if isinstance(value, list):
            return f"[{', '.join(map(self.text, value))}]"
        if isinstance(value, tuple):
            return f"({', '.join(map(self.text, value))}{',' if len(value) == 1 else ''})"
        if isinstance(value, slice):
            return f"slice({self._arguments((value.start, value.stop, value.step), {})})"
        if isinstance(value, torch.device):
            return repr(value.type)
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
            return str(value)
        if value is None or type(value) in (bool, int, float, complex, str, range):
            return number_text(value)
        if value is Ellipsis:
            return "..."
        if callable(value) and (name := public_name(value)):
            return name
        raise UnprintableError


def _lines(step: StoredStep) -> list[str]:
    functions, _, code = step.code.rpartition("\n")
    line = code if step.statement else f"{step.name} = {code}"
    return [*filter(None, [functions]), f"with {', '.join(step.contexts)}: {line}" if step.contexts else line]


def _counts(node: Any) -> bool:
    return isinstance(example(node), torch.Tensor | tuple | list) and node.target is not operator.getitem


def count_ops(module: Any) -> int:
    return sum(node.op.startswith("call") and _counts(node) for node in graphs.all_nodes(module))
