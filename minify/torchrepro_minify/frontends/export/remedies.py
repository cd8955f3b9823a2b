"""Remedies that change the script's call of `torch.export.export`."""

import ast
from collections.abc import Iterator

from torchrepro_minify.remedies.code import Code, files_of
from torchrepro_minify.remedies.remedy import Clues, Remedy
from torchrepro_minify.wire.plan import Plan

_AUTO = "torch.export.Dim.AUTO"


def _calls(clues: Clues) -> list[tuple[Code, ast.Call]]:
    calls = [(code, call) for code in files_of(clues.project) for call in code.calls("export")]
    return [(code, call) for code, call in calls if code.text(call.func) in ("export", "torch.export.export")]


def _example(call: ast.Call) -> ast.expr | None:
    return next(iter([*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "args")]), None)


def separate_examples(clues: Clues) -> Iterator[Remedy]:
    """Export takes examples that share memory for inputs that always will."""
    edits = []
    for code, call in _calls(clues):
        if isinstance(example := _example(call), ast.Tuple) and len(example.elts) > 1:
            texts = list(map(code.text, example.elts))
            again = [part for place, part in enumerate(example.elts) if texts[place] in texts[:place]]
            edits += [code.replaced(part, f"{code.text(part)}.clone()") for part in again]
    if edits:
        does = "Each example input is a tensor of its own."
        yield Remedy(("separate examples",), does, edits[0].text, edits=tuple(edits))


def _argument(clues: Clues, name: str, value: object, does: str, shown: str, texts: list[str]) -> Iterator[Remedy]:
    pairs = zip(_calls(clues), texts, strict=True)
    edits = tuple(edit for (code, call), text in pairs for edit in code.with_keywords(call, {name: text}))
    if edits or clues.project is None:
        kinds, screen = (f"export {name}={value}",), Plan(export_overrides={name: value})
        yield Remedy(
            kinds, does, f"torch.export.export(..., {shown}", edits=edits, screen=screen, can_bring_faults=True
        )


def other_arguments(clues: Clues) -> Iterator[Remedy]:
    examples = [code.text(example) if (example := _example(call)) else "()" for code, call in _calls(clues)]
    shapes = [f"[dict.fromkeys(range(x.dim()), {_AUTO}) for x in {example}]" for example in examples]
    does, shown = f"Every dimension is declared `{_AUTO}`.", f"dynamic_shapes=...)  # with {_AUTO} for every dimension"
    yield from _argument(clues, "dynamic_shapes", "auto", does, shown, shapes)
    strict = not any("strict=True" in text for text in clues.arguments.values())
    does = f"`torch.export.export` is given `strict={strict}`."
    yield from _argument(clues, "strict", strict, does, f"strict={strict})", [str(strict)] * len(examples))
