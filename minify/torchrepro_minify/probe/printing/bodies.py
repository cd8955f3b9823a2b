"""Prints the ops that take graphs as arguments, in their public form: functions, and last the call that uses them.

Dynamo passes a body all that it reads from outside, after its own parameters. In print those are plain closures.
"""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch

_FLEX = "torch.nn.attention.flex_attention"
_NO_BLOCKS = 1 << 30


class Writer(Protocol):
    def text(self, value: Any) -> str: ...
    def fresh(self, wish: str) -> str: ...
    def body(self, graph: Any, arguments: Sequence[str]) -> tuple[list[str], Any]:
        """The lines of the graph that this node names, and the texts of its results."""


def _listed(results: Any) -> str:
    if not isinstance(results, list | tuple):
        return str(results)
    return f"({', '.join(map(_listed, results))}{',' if len(results) == 1 else ''})"


def _function(name: str, parameters: Sequence[str], lines: Sequence[str]) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(lines), "    ")


class _Call:
    def __init__(self, writer: Writer) -> None:
        self.writer, self.text = writer, writer.text
        self.functions: list[str] = []

    def names(self, wish: str, count: int) -> list[str]:
        return [self.writer.fresh(wish) for _ in range(count)]

    def define(
        self,
        wish: str,
        graph: Any,
        parameters: Sequence[str],
        outside: Sequence[Any],
        own: Sequence[str] | None = None,
        returned: Callable[[Any], str] = _listed,
    ) -> str:
        """`own` are the graph's first arguments, where they are not the `parameters` themselves."""
        lines, results = self.writer.body(graph, [*(parameters if own is None else own), *map(self.text, outside)])
        self.functions.append(
            _function(name := self.writer.fresh(wish), parameters, [*lines, f"return {returned(results)}"])
        )
        return name

    def packed(self, wish: str, count: int) -> tuple[str, list[str]]:
        name = self.writer.fresh(wish)
        return name, [f"{name}[{position}]" for position in range(count)]

    def cond(self, test: Any, if_true: Any, if_false: Any, operands: Any) -> str:
        branches = self.define("if_true", if_true, (), operands), self.define("if_false", if_false, (), operands)
        return f"torch.cond({self.text(test)}, {', '.join(branches)})"

    def while_loop(self, test: Any, step: Any, carried: Any, outside: Any) -> str:
        names = self.names("carried", len(carried))
        functions = self.define("goes_on", test, names, outside), self.define("one_round", step, names, outside)
        return f"torch.while_loop({', '.join(functions)}, {self.text(tuple(carried))})"

    def map_impl(self, step: Any, rows: Any, outside: Any) -> str:
        name, parts = self.packed("row", len(rows))
        return (
            f"torch._higher_order_ops.map({self.define('each', step, [name], outside, parts)}, {self.text(list(rows))})"
        )

    def scan(self, step: Any, start: Any, rows: Any, outside: Any) -> str:
        (carry, carried), (row, parts) = self.packed("carry", len(start)), self.packed("row", len(rows))

        def returned(results: Any) -> str:
            return f"[{', '.join(results[: len(start)])}], [{', '.join(results[len(start) :])}]"

        function = self.define("combine", step, [carry, row], outside, carried + parts, returned)
        return f"sum(torch._higher_order_ops.scan({function}, {self.text(list(start))}, {self.text(list(rows))}), [])"

    def associative_scan(self, step: Any, rows: Any, outside: Any) -> str:
        (left, lefts), (right, rights) = self.packed("left", len(rows)), self.packed("right", len(rows))
        function = self.define("combine", step, [left, right], outside, lefts + rights)
        return f"torch._higher_order_ops.associative_scan({function}, {self.text(tuple(rows))}, 0)"

    def tag_activation_checkpoint(self, block: Any, *arguments: Any) -> str:
        names = self.names("given", len(arguments))
        given = ", ".join([self.define("block", block, names, ()), *map(self.text, arguments)])
        return f"torch.utils.checkpoint.checkpoint({given}, use_reentrant=False)"

    def flex_attention(
        self, q: Any, k: Any, v: Any, score: Any, blocks: Any, scale: Any, _options: Any, *held: Any
    ) -> str:
        """Only its first result. The public function scales the others."""
        place = [self.writer.fresh(name) for name in ("batch", "head", "q_index", "kv_index")]
        arguments = [
            *map(self.text, (q, k, v)),
            self.define("score_mod", score, [self.writer.fresh("score"), *place], held[0]),
        ]
        if blocks[-2] != _NO_BLOCKS:
            parts = [
                *map(self.text, (*blocks[2:6], blocks[-3:-1])),
                self.define("mask_mod", blocks[-1], place, held[1]),
            ]
            arguments.append(f"{_FLEX}.BlockMask.from_kv_blocks({', '.join(parts)}, {self.text(blocks[:2])})")
        return f"({_FLEX}.flex_attention({', '.join(arguments)}, scale={self.text(scale)}, enable_gqa=True),)"

    def any_other(self, module: Any, node: Any) -> str:
        def argument(value: Any) -> str:
            graph = getattr(module, value.target, None) if getattr(value, "op", "") == "get_attr" else None
            if not isinstance(graph, torch.fx.GraphModule):
                return self.text(value)
            return self.define("block", value, self.names("given", len(graph.graph.find_nodes(op="placeholder"))), ())

        given = [*map(argument, node.args), *(f"{name}={argument(value)}" for name, value in node.kwargs.items())]
        return f"torch.ops.higher_order.{node.target.name()}({', '.join(given)})"


def printed(writer: Writer, module: Any, node: Any) -> str:
    call = _Call(writer)
    public = getattr(call, node.target.name(), None)
    last = public(*node.args) if public else call.any_other(module, node)
    return "\n".join([*call.functions, last])


def autograd_function(writer: Writer, node: Any) -> tuple[str, str]:
    """The class, which Dynamo needs outside the compiled function, and the call."""
    forward, backward, *arguments = node.args
    call = _Call(writer)
    name, given = writer.fresh("Function"), call.names("given", len(arguments))
    lines, (results, saved) = writer.body(forward, given)
    gradients, kept = call.names("gradient", len(results)), [f"ctx.kept[{position}]" for position in range(len(saved))]
    back, returned = writer.body(backward, [*gradients, *kept])
    marks = [f"ctx.mark_non_differentiable({results[i]})" for i in node.kwargs.get("non_differentiable_idx", ())]
    methods = [
        _function(
            "forward", ["ctx", *given], [*lines, *marks, f"ctx.kept = {_listed(saved)}", f"return {_listed(results)}"]
        ),
        _function("backward", ["ctx", *gradients], [*back, f"return {_listed(returned)}"]),
    ]
    members = textwrap.indent("\n".join(f"@staticmethod\n{method}" for method in methods), "    ")
    return (
        f"class {name}(torch.autograd.Function):\n{members}",
        f"{name}.apply({', '.join(map(writer.text, arguments))})",
    )
