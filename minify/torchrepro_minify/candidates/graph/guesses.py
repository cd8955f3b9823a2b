"""Reads the answer from the evidence: small programs that are likely to fail, to be tried before the whole graph."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from torchrepro_minify.candidates.graph.edits import only
from torchrepro_minify.candidates.graph.program import Program, Values
from torchrepro_minify.runtime.places import Line

_NAMED_OP = re.compile(r"(?:aten|prims|torch\.ops\.\w+)\.(\w+)")


def named_by(program: Program, message: str, blamed: Collection[Line]) -> set[str]:
    """The steps that an error points at, by their op or by their line."""
    tokens = {token for name in _NAMED_OP.findall(message) for token in re.findall("[a-z]+", name)}
    words = {step.name: set(re.findall("[a-z]+", step.op)) for step in program.steps if step.counts}
    by_op = {name for name, own in words.items() if own and own <= tokens}
    by_line = {step.name for step in program.steps if step.counts and set(step.origin[-1:]) & set(blamed)}
    return by_line & by_op or by_op or by_line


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
