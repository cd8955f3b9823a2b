"""Removes outputs and steps one by one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torchrepro_minify.candidates.graph.edits import all_values, bypassed, pruned, stand_in, without
from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program, Tensor
from torchrepro_minify.candidates.graph.render import named_in

_FEW = 8


def _returning(program: Program, outputs: tuple[str, ...]) -> Program:
    return pruned(replace(program, outputs=outputs))


def drop_outputs(work: Work) -> None:
    program, difference = work.best, work.search.evidence.difference
    order = [step.name for step in program.steps]
    computed = sorted((name for name in program.outputs if name in order), key=order.index)
    wrong = [name for name in (named_in(program, difference) if difference else ()) if name in program.outputs]
    guesses: list[tuple[str, ...]] = [()] if any(step.has_effect for step in program.steps) else []
    guesses += filter(None, [tuple(wrong), tuple(computed[-1:])])
    work.search.first(_returning(program, outputs) for outputs in guesses)
    size = len(work.best.outputs) // 2
    while size and len(work.best.outputs) > 1:
        work.search.sweep(partial(_without_chunks, size=size))
        size = min(size // 2, len(work.best.outputs) // 2) or int(size > 1)


def _without_chunks(program: Program, size: int) -> list[Callable[[], Program]]:
    outputs = program.outputs
    rests = (outputs[:start] + outputs[start + size :] for start in range(0, len(outputs), size))
    return [partial(_returning, program, rest) for rest in rests if rest]


def remove_each_of_many(work: Work) -> None:
    """Few steps are mostly all needed. Showing that takes a probe or two for each, so it waits for the last shapes."""
    if work.best.ops > _FEW:
        remove_each_step(work)


def remove_each_step(work: Work) -> None:
    def edits(program: Program) -> list[Callable[[], Program]]:
        values = work.values
        known = all_values(program, values)
        found: list[Callable[[], Program]] = []
        for step in reversed(program.steps):
            is_end = not any(step.name in other.uses for other in program.steps)
            found.append(partial(without, program, {step.name}, values, keep_live=is_end))
            computed = [n for n in step.uses if n not in program.inputs and isinstance(known.get(n), Tensor)]
            # An operand of another shape mostly fails in eager, which costs no probe.
            operands = [stand_in(step, known, known), *computed[:1]] if not is_end else []
            found += [partial(bypassed, program, step, name) for name in dict.fromkeys(operands) if name]
        return found

    work.search.sweep(edits)
