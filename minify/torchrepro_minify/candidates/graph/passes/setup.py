"""Drops what surrounds the function: earlier calls, the backward pass, grad mode, autocast, settings and options."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from torchrepro_minify.candidates.graph.passes.work import Work
from torchrepro_minify.candidates.graph.program import Program

T = TypeVar("T")


def _each_dropped(items: tuple[T, ...]) -> list[tuple[T, ...]]:
    return [items[:position] + items[position + 1 :] for position in range(len(items))]


def _with_setup(program: Program, **changes: Any) -> Program:
    return replace(program, setup=replace(program.setup, **changes))


def _has_backend(arguments: tuple[tuple[str, str], ...]) -> bool:
    return any(name == "backend" for name, _ in arguments)


def drop_all_setup(work: Work) -> None:
    """Most faults need none of it, and options such as autotuning make every probe slow."""
    backend = tuple(argument for argument in work.best.setup.arguments if argument[0] == "backend")
    if work.best.setup.settings or any(name in ("mode", "options") for name, _ in work.best.setup.arguments):
        work.search.attempt(_with_setup(work.best, settings=(), arguments=backend))


def _without_context(program: Program, context: str) -> Program:
    steps = tuple(replace(step, contexts=tuple(c for c in step.contexts if c != context)) for step in program.steps)
    return replace(program, steps=steps, contexts=tuple(c for c in program.contexts if c != context))


def _edits(program: Program) -> list[Callable[[], Program]]:
    setup = program.setup
    contexts = dict.fromkeys([*program.contexts, *(context for step in program.steps for context in step.contexts)])
    arguments = [rest for rest in _each_dropped(setup.arguments) if _has_backend(rest) == _has_backend(setup.arguments)]
    return [
        *(partial(replace, program, calls=calls) for calls in _each_dropped(program.calls)[:-1]),
        *([partial(replace, program, backward="sum")] if program.backward == "random" else []),
        *(partial(_without_context, program, context) for context in contexts),
        *(partial(_with_setup, program, settings=settings) for settings in _each_dropped(setup.settings)),
        *(partial(_with_setup, program, arguments=rest) for rest in arguments),
    ]


def drop_setup(work: Work) -> None:
    work.search.sweep(_edits)
