"""The few ways in which passes change a program. Each leaves every name defined."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from torchrepro_minify.candidates.graph.program import Number, Program, Step, Tensor, Value, Values
from torchrepro_minify.contract.parsing import parse, parse_expression


class Substitute(ast.NodeTransformer):
    def __init__(self, replacements: Mapping[str, str]) -> None:
        self._replacements = replacements

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return parse_expression(self._replacements[node.id]) if node.id in self._replacements else node


def substituted(step: Step, replacements: Mapping[str, str]) -> Step:
    if not any(name in replacements for name in step.uses):
        return step
    return replace(step, code=ast.unparse(Substitute(replacements).visit(parse(step.code))))


def map_tensors(program: Program, change: Callable[[str, Tensor], Tensor]) -> Program:
    calls = tuple(
        tuple(change(name, v) if isinstance(v, Tensor) else v for name, v in zip(program.inputs, call, strict=True))
        for call in program.calls
    )
    return replace(program, calls=calls)


def ranged(tensor: Tensor) -> Tensor:
    """With random values in the range of the recorded ones."""
    if tensor.fill != "data":
        return tensor
    return replace(tensor, fill="constant" if tensor.low == tensor.high else "range", data=None)


def untracked(tensor: Tensor) -> Tensor:
    return replace(tensor, requires_grad=False, parameter=False, leaf=True)


def pruned(program: Program) -> Program:
    """Without the steps and inputs that nothing needs, and without sharing that has no partner left."""
    needed, steps = set(program.outputs), []
    for step in reversed(program.steps):
        if step.name in needed or step.has_effect:
            needed.update(step.uses)
            steps.append(step)
    kept = [position for position, name in enumerate(program.inputs) if name in needed]
    calls = tuple(tuple(call[position] for position in kept) for call in program.calls)
    program = replace(program, steps=tuple(steps[::-1]), inputs=tuple(program.inputs[i] for i in kept), calls=calls)
    program = replace(program, classes=tuple(text for text in program.classes if re.split(r"\W", text)[1] in needed))
    users = Counter(value.storage for value in calls[-1] if isinstance(value, Tensor))
    return map_tensors(program, lambda _, tensor: tensor if users[tensor.storage] > 1 else replace(tensor, storage=0))


def all_values(program: Program, values: Values) -> dict[str, Value]:
    """Inputs and steps, in the failing call."""
    return dict(zip(program.inputs, program.calls[-1], strict=True)) | values[-1]


def writable(program: Program, values: Values) -> Values:
    """Autograd forbids writing to a leaf, so the operands of a step that writes are none when they become inputs."""
    operands = {name for step in program.steps if step.writes for name in step.uses}

    def changed(name: str, value: Value) -> Value:
        return replace(value, leaf=not value.requires_grad) if name in operands and isinstance(value, Tensor) else value

    return [{name: changed(name, value) for name, value in call.items()} for call in values]


def stand_in(step: Step, known: Mapping[str, Value], among: Collection[str]) -> str | None:
    """An operand of the step's own shape and dtype, which its users could take instead."""
    own = known.get(step.name)
    for name in step.uses:
        other = known.get(name)
        if name in among and isinstance(own, Tensor) and isinstance(other, Tensor):  # noqa: SIM102
            if (own.shape, own.dtype) == (other.shape, other.dtype):
                return name
    return None


def without(
    program: Program, removed: Collection[str], values: Values, *, bypass: bool = False, keep_live: bool = True
) -> Program:
    """Remove steps. A value that is still needed becomes an input, with the data and strides that it had.

    With `bypass`, it is replaced by one of its operands where that fits and is computed, which keeps a chain whole.
    With `keep_live`, what the removed steps used is returned, so that it is still computed and still stored.
    """
    known = all_values(program, values)
    wanted = {name for step in program.steps if step.name not in removed for name in step.uses}
    for step in reversed(program.steps):  # A tuple cannot become an input, so a step that makes one stays while in use.
        if step.name in removed and step.name in wanted and step.name not in known:
            wanted.update(step.uses)
    aliases: dict[str, str] = {}
    computed: set[str] = set()
    cut: list[str] = []
    live: list[str] = []
    steps = []
    for original in program.steps:
        step = substituted(original, aliases)
        value = known.get(step.name)
        if step.name not in removed or (value is None and step.name in wanted):
            steps.append(step)
            computed.add(step.name)
        elif bypass and (operand := stand_in(step, known, computed)):
            aliases[step.name] = operand
        elif isinstance(value, Number) and all(call.get(step.name) == value for call in values):
            aliases[step.name] = value.literal
        else:
            cut += [step.name] if all(step.name in call for call in values) else []
            live += [name for name in step.uses if name in computed and isinstance(known.get(name), Tensor)]
    outputs = [aliases.get(name, name) for name in program.outputs] + (live if keep_live else [])
    calls = tuple((*call, *(made[name] for name in cut)) for call, made in zip(program.calls, values, strict=True))
    outputs = [name for name in dict.fromkeys(outputs) if name in computed]
    return pruned(
        replace(program, inputs=(*program.inputs, *cut), calls=calls, steps=tuple(steps), outputs=tuple(outputs))
    )


def only(program: Program, kept: Collection[str], values: Values, *, bypass: bool = False) -> Program:
    return without(program, {step.name for step in program.steps if step.name not in kept}, values, bypass=bypass)


def bypassed(program: Program, step: Step, operand: str) -> Program:
    steps = tuple(substituted(other, {step.name: operand}) for other in program.steps if other is not step)
    outputs = dict.fromkeys(operand if name == step.name else name for name in program.outputs)
    return pruned(replace(program, steps=steps, outputs=tuple(name for name in outputs if name not in program.inputs)))
