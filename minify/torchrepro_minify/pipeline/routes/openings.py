"""The first candidates of the source route, from the likeliest to be small to the likeliest to fail."""

import ast
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchrepro_minify.candidates.sketch import indented, within
from torchrepro_minify.candidates.source.flatten import flattened
from torchrepro_minify.candidates.source.script import Script, script_from
from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.pipeline.case import Opening
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.places import Line, is_pythons
from torchrepro_minify.runtime.sources import third_party_imports
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.search.prober import Prober
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.records import Inlined, Lift, Lifted

_LIFT_SHARE = 0.1
_MAX_FRAMES = 6
_BACKWARD = (
    "next(t for t in torch.utils._pytree.tree_leaves(out) if getattr(t, 'requires_grad', False)).sum().backward()"
)


def _driven(lift: Lift, finding: Finding) -> str:
    """The lifted function, with the script's driver replaced by the recorded calls."""
    assert finding.failure
    setup = finding.setup
    lines = [setup.definitions, *setup.settings]
    for position, call in enumerate(lift.calls):
        lines += call.setup
        if position == 0:
            lines += [lift.function, f"compiled = torch.compile(fn{setup.options})"]
        arguments = call.arguments
        if finding.failure.is_measured:  # Making the inputs must not be measured.
            lines.append(f"args = [{', '.join(arguments)}]")
            arguments = ["*args"]
        made = within(tuple(call.contexts), [f"out = compiled({', '.join(arguments)})"])
        lines += ["if True:", *indented([*made, _BACKWARD])] if finding.failure.backward else made
    return "\n".join(lines)


def _at_its_loop(observer: Observer, place: Line) -> Line:
    file, line = place
    source = observer.project.sources.get(Path(file))
    loops = [node for node in ast.walk(source.tree) if isinstance(node, ast.For | ast.While)] if source else []
    return file, max((node.lineno for node in loops if node.lineno <= line <= (node.end_lineno or 0)), default=line)


def _frames(finding: Finding, observer: Observer) -> list[Line]:
    """Outermost first, each once however deep a recursion went."""
    stack = [_at_its_loop(observer, place) for place in finding.loop] or finding.stack
    return list(dict.fromkeys(frame for frame in stack if not is_pythons(frame[0])))[-_MAX_FRAMES:]


def _lifted(finding: Finding, observer: Observer) -> Iterator[tuple[str, Lift]]:
    """From the innermost place outwards. Code that asks whether it is being compiled is first told that it is."""
    if not finding.calls or not finding.frontend.can_lift:
        return
    limits, stack = Limits(observer.options.budget * _LIFT_SHARE), _frames(finding, observer)

    def lift(**known: Any) -> Lifted:
        run = observer.run("eager", limits, task="lift", calls=finding.calls, stack=stack, named=finding.named, **known)
        return run.first(Lifted) or Lifted({}, {})

    plain = lift().coverage
    asks = plain and any(name.endswith("_compiling") for name in plain["call"]["names"])
    for as_if_compiling in (True, False) if asks else (False,):
        coverage = lift(as_if_compiling=True).coverage if as_if_compiling else plain
        lifts = lift(coverage=coverage, as_if_compiling=as_if_compiling).lifts if coverage else {}
        for name in sorted(lifts, key=lambda name: (name == "call", name[0], name.endswith("function"))):
            yield from ((name, own) for own in lifts[name])


def _opening(text: str | ast.Module, origin: str, borrowed: Mapping[str, str] = {}) -> Iterator[Opening]:
    with contextlib.suppress(SyntaxError):
        if script := script_from(parse(text) if isinstance(text, str) else text, is_pruned=True):
            yield Opening(script.text, origin, tuple(borrowed.items()))


def lifted_call(lift: Lift, finding: Finding, origin: str) -> Iterator[Opening]:
    return _opening(_driven(lift, finding), origin, lift.borrowed)


def whole_script(observer: Observer) -> list[Opening]:
    return list(_opening(tree, "whole script")) if (tree := flattened(observer.project)) else []


def inlined(script: Script, prober: Prober) -> Iterator[Opening]:
    """With copies of what it runs of libraries, in place of their imports."""
    for as_if_compiling in (True, False):
        plan = replace(prober.control, task="inline", as_if_compiling=as_if_compiling)
        for found in prober.eager(script.text, plan, is_slow=True).all(Inlined):
            yield from _opening(found.text, "script without its libraries", found.borrowed)


def openings(finding: Finding, observer: Observer) -> Iterator[Opening]:
    """A crash names its place, so it is tried from there outwards. Other faults need the script's own loop."""
    assert finding.failure
    whole = whole_script(observer)
    is_self_contained = len(observer.project.sources) == 1 and not any(libraries_of(item.text) for item in whole)
    first = whole if finding.failure.needs_the_loop and is_self_contained else []
    yield from first
    for name, lift in _lifted(finding, observer):
        yield from lifted_call(lift, finding, {"call": "compiled call"}.get(name, f"failing {name.split()[-1]}"))
    if not finding.failure.is_measured and not first:
        yield from whole


def libraries_of(text: str) -> list[str]:
    return [name for name in third_party_imports(text) if name != "numpy"]
