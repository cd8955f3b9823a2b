"""Settles a mismatch in a graph that draws random numbers, by taking the draws out."""

import re
from dataclasses import replace

from torchrepro_minify.candidates.graph.bench import Bench
from torchrepro_minify.candidates.graph.edits import bypassed, without
from torchrepro_minify.candidates.graph.program import Program, Step

_RATE = re.compile(r"dropout_p=[\w.]+")


def _at_a_rate_of_zero(step: Step) -> Step:
    return replace(step, code=_RATE.sub("dropout_p=0.0", step.code), draws=False) if _RATE.search(step.code) else step


def derandomised(program: Program, bench: Bench) -> Program | None:
    """Dropout is bypassed or switched off, so that gradients still pass. Every other draw becomes an input."""
    while step := next((step for step in program.steps if step.draws and "dropout" in step.op), None):
        operand = next(name for name in step.uses if name not in ("torch", "F"))
        program = bypassed(program, step, operand)
    program = replace(program, steps=tuple(map(_at_a_rate_of_zero, program.steps)))
    drawing, values = {step.name for step in program.steps if step.draws}, bench.values(program)
    return without(program, drawing, values, keep_live=False) if values else None
