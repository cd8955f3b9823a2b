"""Reads the answer from the evidence: small programs that are likely to fail, to be tried before the whole graph."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchrepro_minify.diagnose.finding import Finding
from torchrepro_minify.candidates.graph.bench import Bench
from torchrepro_minify.candidates.graph.edits import all_values, only, substituted
from torchrepro_minify.candidates.graph.program import Program, Step, Tensor, Value, Values

_MAX_SURVEY_STEPS, _MAX_SURVEY_ELEMENTS = 400, 2**26
_WORTH_GUESSING = 4
_LIBRARY_CALL = re.compile(r"linear|conv|mm$|matmul|einsum|attention")
"""Inductor hands these to libraries, and each would split the survey's one kernel file, at seconds a piece."""
_NAMED_OP = re.compile(r"(?:aten|prims|torch\.ops\.\w+)\.(\w+)|_fused_(\w+)")


def _named_by_the_error(program: Program, finding: Finding) -> list[str]:
    error = finding.report.error
    tokens = {
        token
        for match in _NAMED_OP.findall(error.message if error else "")
        for token in re.findall("[a-z]+", "".join(match))
    }
    by_op = [step.name for step in program.steps if step.counts and set(re.findall("[a-z]+", step.op)) <= tokens]
    by_line = [step.name for step in program.steps if step.counts and set(step.origin[-1:]) & set(finding.blamed)]
    return [name for name in by_line if name in by_op] or by_op or by_line


def _taken_apart(program: Program, values: Values) -> tuple[Program, dict[tuple[str, int], str]]:
    """Every step on inputs of its own, all in one function, and the step to which each result belongs."""
    known = all_values(program, values)
    inputs: list[str] = []
    columns: list[list[Value]] = []
    steps: list[Step] = []
    owners: dict[tuple[str, int], str] = {}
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
            owners["gradient", len(inputs)] = step.name
            inputs.append(f"{name}_for_{step.name}")
            columns.append(
                [replace(v, storage=0, parameter=False) if isinstance(v := call[name], Tensor) else v for call in made]
            )
        owners["value", len(steps)] = step.name
        steps.append(substituted(step, {name: f"{name}_for_{step.name}" for name in operands}))
    calls = tuple(tuple(column[i] for column in columns) for i in range(len(made)))
    outputs = tuple(step.name for step in steps)
    return replace(program, inputs=tuple(inputs), calls=calls, steps=tuple(steps), outputs=outputs), owners


def _wrong_by_themselves(program: Program, values: Values, bench: Bench) -> list[str]:
    """One compilation tests every op alone."""
    apart, owners = _taken_apart(program, values)
    if len(apart.steps) > _MAX_SURVEY_STEPS or sum(tensor.numel for tensor in apart.tensors) > _MAX_SURVEY_ELEMENTS:
        return []
    wrong = [item for item in bench.mismatches(apart) if item["channel"] == bench.failure.channel]
    return list(dict.fromkeys(owners[key] for item in wrong if (key := (item["part"], item["position"])) in owners))


def _around(program: Program, names: set[str], reach: int) -> set[str]:
    """With the steps that are at most `reach` uses away, in either direction."""
    own = {step.name for step in program.steps}
    for _ in range(reach):
        before = {name for step in program.steps if step.name in names for name in step.uses if name in own}
        names = names | before | {step.name for step in program.steps if names.intersection(step.uses)}
    return names


def around_what_varies(program: Program, bench: Bench) -> Program | None:
    """The ops that take a number which changes from call to call, or one computed from it."""
    numbers = {
        name
        for name, column in zip(program.inputs, zip(*program.calls, strict=True), strict=True)
        if len(set(column)) > 1 and not isinstance(column[0], Tensor)
    }
    for step in program.steps:
        if not step.counts and numbers.intersection(step.uses):
            numbers.add(step.name)
    users = {step.name for step in program.steps if numbers.intersection(step.uses)}
    values = bench.values(program) if users else None
    return only(program, users, values) if values else None


def guesses(program: Program, finding: Finding, bench: Bench) -> Iterator[Program]:
    is_wrong = bench.failure.kind == "accuracy"
    suspects = _named_by_the_error(program, finding)
    if program.ops < _WORTH_GUESSING or not (is_wrong or suspects) or (values := bench.values(program)) is None:
        return
    if is_wrong:
        yield from (only(program, {name}, values) for name in _wrong_by_themselves(program, values, bench)[:2])
    else:
        for names in (set(suspects), _around(program, set(suspects), 2)):
            if len(names) <= len(program.steps) / 2:
                yield only(program, names, values)
