"""Reads the answer from the evidence: small programs that are likely to fail, to be tried before the whole graph."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from torchrepro_minify.candidates.graph.edits import all_values, only, substituted
from torchrepro_minify.candidates.graph.program import Program, Step, Tensor, Value, Values
from torchrepro_minify.runtime.places import Line

_MAX_SURVEY_STEPS, _MAX_SURVEY_ELEMENTS = 400, 2**26
_LIBRARY_CALL = re.compile(r"linear|conv|mm$|matmul|einsum|attention")
"""Inductor hands these to libraries, and each would split the survey's one kernel file, at seconds a piece."""
_NAMED_OP = re.compile(r"(?:aten|prims|torch\.ops\.\w+)\.(\w+)")


def named_by(program: Program, message: str, blamed: Collection[Line]) -> set[str]:
    """The steps that an error points at, by their op or by their line."""
    tokens = {token for name in _NAMED_OP.findall(message) for token in re.findall("[a-z]+", name)}
    by_op = {step.name for step in program.steps if step.counts and set(re.findall("[a-z]+", step.op)) <= tokens}
    by_line = {step.name for step in program.steps if step.counts and set(step.origin[-1:]) & set(blamed)}
    return by_line & by_op or by_op or by_line


def taken_apart(program: Program, values: Values) -> tuple[Program, dict[str, str]] | None:
    """Every step on inputs of its own, so that one compilation tests each alone, and the step behind each name."""
    known = all_values(program, values)
    inputs: list[str] = []
    columns: list[list[Value]] = []
    steps: list[Step] = []
    owners: dict[str, str] = {}
    made = [
        dict(zip(program.inputs, call, strict=True)) | found for call, found in zip(program.calls, values, strict=True)
    ]
    defined = {*program.inputs, *(step.name for step in program.steps)}
    for step in program.steps:
        operands = [name for name in step.uses if name in defined]
        if _LIBRARY_CALL.search(step.op):
            continue
        if step.has_effect or not isinstance(known.get(step.name), Tensor) or not set(operands) <= set(known):
            continue
        for name in operands:
            owners[f"{name}_for_{step.name}"] = step.name
            inputs.append(f"{name}_for_{step.name}")
            columns.append(
                [replace(v, storage=0, parameter=False) if isinstance(v := call[name], Tensor) else v for call in made]
            )
        owners[step.name] = step.name
        steps.append(substituted(step, {name: f"{name}_for_{step.name}" for name in operands}))
    calls = tuple(tuple(column[i] for column in columns) for i in range(len(made)))
    outputs = tuple(step.name for step in steps)
    apart = replace(program, inputs=tuple(inputs), calls=calls, steps=tuple(steps), outputs=outputs)
    is_small = len(steps) <= _MAX_SURVEY_STEPS and sum(tensor.numel for tensor in apart.tensors) <= _MAX_SURVEY_ELEMENTS
    return (apart, owners) if steps and is_small else None


def _around(program: Program, names: set[str], reach: int) -> set[str]:
    """With the steps that are at most `reach` uses away, in either direction."""
    own = {step.name for step in program.steps}
    for _ in range(reach):
        before = {name for step in program.steps if step.name in names for name in step.uses if name in own}
        names = names | before | {step.name for step in program.steps if names.intersection(step.uses)}
    return names


def near(program: Program, suspects: set[str], values: Values) -> Iterator[Program]:
    for names in (suspects, _around(program, suspects, 2)):
        if 0 < len(names) <= len(program.steps) / 2:
            yield only(program, names, values)


def up_to_the_error(program: Program, values: Values) -> Iterator[Program]:
    """Eager raises in one of the first steps after the last whose value is known."""
    names = [step.name for step in program.steps]
    start = max((position + 1 for position, name in enumerate(names) if name in values[-1]), default=0)
    for end in range(start + 1, min(start + 3, len(names)) + 1):
        if not program.steps[end - 1].statement:
            head = replace(program, steps=program.steps[:end], outputs=(names[end - 1],))
            yield only(head, names[start:end], values)
