"""What a call owes its caller beside numbers. Each fact is a question that eager and compiled must answer alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ...wire.differences import Aspect
from ..internals.graphs import is_plain_tensor, tangent

Operand = tuple[str, int]
"""`output` or `input`, and its position."""
TANGENT = "torch.autograd.forward_ad.unpack_dual({0}).tangent"
_SHARES = "{0}.untyped_storage().data_ptr() == {1}.untyped_storage().data_ptr()"


class Question(NamedTuple):
    aspect: Aspect
    topic: str
    template: str
    """An expression over the operands whose value changes with the answer."""
    operands: tuple[Operand, ...]
    otherwise: str | None = None
    """The answer of a side that gives none. Without it, the question counts only where both sides answer."""


Facts = dict[Question, str]
DRAWS = Question("state", "the call", "torch.rand(()).item()", ())


def type_name(value: Any) -> str:
    """An op that returns its operand returns a parameter, and that says nothing of the op."""
    return "Tensor" if type(value) is torch.nn.Parameter else type(value).__name__


def _span(value: Any) -> tuple[int, int] | None:
    if not is_plain_tensor(value) or value.numel() == 0:
        return None
    reach = sum((size - 1) * step for size, step in zip(value.shape, value.stride(), strict=True))
    return value.data_ptr(), value.data_ptr() + (reach + 1) * value.element_size()


def _sharing(outputs: Sequence[Any], inputs: Sequence[Any]) -> Facts:
    facts = {}
    spans = {("input", i): span for i, value in enumerate(inputs) if (span := _span(value))}
    for position, value in enumerate(outputs):
        if own := _span(value):
            for other, span in spans.items():
                if own[0] < span[1] and span[0] < own[1]:
                    question = Question("aliasing", "an output", _SHARES, (("output", position), other), "is a copy")
                    facts[question] = f"shares memory with {'an input' if other[0] == 'input' else 'another output'}"
            spans["output", position] = own
    return facts


def of_outputs(outputs: Sequence[Any], inputs: Sequence[Any]) -> Facts:
    facts = {}
    for position, value in enumerate(outputs):
        own = (("output", position),)
        facts[Question("type", "an output", "type({0}).__name__", own)] = f"is of type {type_name(value)}"
        if not isinstance(value, torch.Tensor):
            continue
        if torch.is_grad_enabled():
            answer = f"requires {'a' if value.requires_grad else 'no'} gradient"
            facts[Question("gradient", "an output", "{0}.requires_grad", own)] = answer
        answer = f"has {'no' if tangent(value) is None else 'a'} forward-mode tangent"
        facts[Question("gradient", "an output", f"{TANGENT} is None", own)] = answer
    return facts | _sharing(outputs, inputs)


def of_gradient(position: int, gradient: Any) -> Facts:
    question = Question("gradient", "an input", "{0}.grad is None", (("input", position),))
    return {question: f"gets {'no' if gradient is None else 'a'} gradient"}


def of_writing(position: int, was_written: bool) -> Facts:
    question = Question("mutation", "an input", "{0}.double().sum().item()", (("input", position),))
    return {question: "is overwritten" if was_written else "stays as it was"}


def disagreements(actual: Facts, expected: Facts) -> dict[Question, str]:
    answers = {q: (actual.get(q, q.otherwise), expected.get(q, q.otherwise)) for q in expected | actual}
    return {
        question: f"{question.topic} {ours}, while in eager it {theirs}"
        for question, (ours, theirs) in answers.items()
        if ours and theirs and ours != theirs
    }
