"""The first candidates of the source route, from the likeliest to be small to the likeliest to fail."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from torchrepro_minify.diagnose.finding import Finding
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.repro.checks import within
from torchrepro_minify.candidates.text import third_party_imports
from torchrepro_minify.runtime.run import Record
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.candidates.source.flatten import flattened
from torchrepro_minify.candidates.source.script import drop_unused, script_from

_LIFT_SHARE = 0.1
_MAX_FRAMES = 4
_RECOMPILE_LIMIT = re.compile(r"(?m)^(\s*)\S*(recompile_limit|cache_size_limit) = .*$")
_BACKWARD = (
    "next(t for t in torch.utils._pytree.tree_leaves(out) if getattr(t, 'requires_grad', False)).sum().backward()"
)


@dataclass(frozen=True)
class Opening:
    text: str
    origin: str


def _driven(lift: Record, finding: Finding) -> str:
    """The lifted function, with the script's driver replaced by the recorded calls."""
    assert finding.failure
    setup = finding.setup
    options = "".join(f", {name}={text}" for name, text in setup.arguments)
    lines = [setup.definitions, *setup.settings]
    for position, call in enumerate(lift["calls"]):
        lines += call["setup"]
        if position == 0:
            lines += [lift["function"], f"compiled = torch.compile(fn{options})"]
        arguments = call["arguments"]
        if finding.failure.kind in ("slow", "memory"):  # Making the inputs must not be measured.
            lines.append(f"args = [{', '.join(arguments)}]")
            arguments = ["*args"]
        made = within(tuple(call["contexts"]), [f"out = compiled({', '.join(arguments)})"])
        lines += ["if True:", *(f"    {line}" for line in [*made, _BACKWARD])] if finding.failure.backward else made
    return "\n".join(lines)


def _lifted(finding: Finding, observer: Observer) -> dict[str, str]:
    if not finding.calls:
        return {}
    details = {"calls": finding.calls, "stack": finding.stack[-_MAX_FRAMES:]}
    result: Record | None = None
    for _ in range(2):
        limits = Limits(observer.options.budget * _LIFT_SHARE)
        result = observer.run(
            "eager", limits, task="lift", details=details | {"coverage": result and result["coverage"]}
        ).result
        if result is None:
            return {}
    assert result
    order = sorted(result["lifts"], key=lambda name: (name == "call", name[0], name.endswith("function")))
    return {name: _driven(result["lifts"][name], finding) for name in order}


def _opening(tree: ast.Module | None, origin: str) -> Iterator[Opening]:
    if script := tree and script_from(drop_unused(tree)):
        yield Opening(
            _RECOMPILE_LIMIT.sub(r"\1pass", script.text) if origin == "recompiling script" else script.text, origin
        )


def openings(finding: Finding, observer: Observer) -> Iterator[Opening]:
    """A crash names its place, so it is tried from there outwards. Other faults need the script's own loop."""
    assert finding.failure
    kind = finding.failure.kind
    whole = list(_opening(flattened(observer.project), "recompiling script" if kind == "recompile" else "whole script"))
    is_self_contained = len(observer.project.sources) == 1 and all(_imports_only_torch(item.text) for item in whole)
    first = whole if kind in ("state", "recompile") and is_self_contained else []
    yield from first
    for name, text in _lifted(finding, observer).items():
        try:
            yield from _opening(ast.parse(text), {"call": "compiled call"}.get(name, f"failing {name.split()[-1]}"))
        except SyntaxError:
            continue
    if kind not in ("slow", "memory") and not first:
        yield from whole


def _imports_only_torch(text: str) -> bool:
    return set(third_party_imports(text)) <= {"numpy"}
