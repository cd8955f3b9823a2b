"""Every source pass on varied Python: odd syntax, and definitions drawn from the standard library."""

import ast
import inspect
import random
import re
from functools import cache, partial
from importlib import import_module
from types import SimpleNamespace

import pytest

from torchrepro_minify.candidates.graph import passes as graph_passes
from torchrepro_minify.candidates.source import passes
from torchrepro_minify.candidates.source.passes.work import Work
from torchrepro_minify.candidates.source.polish import with_an_input_hoisted, with_plain_names, with_tensors_hoisted
from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.candidates.source.trace import trace
from torchrepro_minify.pipeline.routes import graph
from torchrepro_minify.search.prober import Evidence
from torchrepro_minify.search.strides import StridingSearch
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Expressions

ODD = [
    "for x, tag in zip(*columns):\n f(x, *tag, **rest)",
    "for i, (a, *b) in enumerate([*rows, 1], start=2):\n f(a, b)\nelse:\n g()",
    "for x in (*a, *b):\n f(x)\nfor [y] in [[z] for z in c]:\n f(y)\nfor () in ():\n f()",
    "class A:\n def __init__(self, z):\n  self.register_buffer(self.name, z)\n"
    "  self.register_buffer('a b', z)\n  self.register_buffer(*z, *z)\n def forward(self, *x):\n  return x\nA(1)(2)",
    "def f(a, /, b=1, *c, d, e=2, **g):\n return a, *c\nf(1, d=(h := 2))\nprint(h)",
    "def f(a):\n yield from a\n x = yield\n return x\nf((yield_ for yield_ in b))",
    "async def f(a):\n async with a as b, c:\n  async for d in b:\n   await d\n return [e async for e in a]\nf(1)",
    "match f(x):\n case [1, *a] | (2, *a) if a:\n  g(a)\n case {'k': v, **r}:\n  g(v)\n case P(x=0, y=b):\n  g(b)",
    "try:\n f()\nexcept* (A, B) as e:\n g(e)\nfinally:\n h()\ntry:\n f()\nexcept A:\n raise B from None\nelse:\n g()",
    "x: int\ny: list[int] = [1]\ny[0] += 7\ndel y[0], x\n(a, b), c = d = (1, 2), 3\na, *b = *c, 9",
    "print(f'{x!r:>{w}} {y=} {f(1):.3f}', {**a, 'b': 1}, {**c}, {*d}, a[1:2, ::3, ...], a[*b], -1 ** 2)",
    "f = lambda x, *, y=[1]: x if y else (lambda: 0)\nassert 0 < f(1) <= 9, 'no'\nprint(not f, a and b or c)",
    "def f():\n n = 0\n def g():\n  nonlocal n\n  global m\n  m = n = n + 1\n return g\nf()()",
    "@contextmanager\ndef c(a):\n try:\n  yield a\n finally:\n  g()\nwith c(1) as (x, y), d:\n f(x)",
    "class A(*b, metaclass=M):\n k = 1\n @staticmethod\n def f(): ...\n @property\n def p(s): return A.k\nA().f()",
    "def f(x=g()):\n pass\n@f()\ndef h(y=lambda: f):\n return h(y)\nwhile h():\n if a: continue\n break",
]
MODULES = ("argparse", "asyncio.tasks", "contextlib", "dataclasses", "difflib", "enum", "functools", "statistics")
DRAWN, LONGEST = 24, 12


@cache
def definitions():
    nodes = (node for name in MODULES for node in ast.walk(ast.parse(inspect.getsource(import_module(name)))))
    found = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef))
    texts = (f"{ast.unparse(node)}\nprint({node.name}(a, b))" for node in found)
    return [text for text in texts if 4 < text.count("\n") <= LONGEST and "nonlocal" not in text]


def proposals(source, choices):
    """The oracle takes one in ten, so that passes also meet what other passes leave."""
    seen = []

    @cache
    def passes_the_screen(script):
        seen.append(script)
        return choices.random() < 0.2

    def oracle(_script):
        return Evidence() if choices.random() < 0.5 else None

    def pretend_to_run(text, _plan):
        compile(text, "traced", "exec")
        noted = [int(position) for position in re.findall(r"_note_\((\d+),", text) if choices.random() < 0.9]
        values = {position: choices.choice(["1", "(2, 3)", "torch.randn(2)"]) for position in noted}
        counts, later = {own: choices.choice([2, 50]) for own in noted}, {own: ["2"] for own in noted}
        return SimpleNamespace(passed=True, first=lambda _kind: Expressions(values, counts, later))

    traced = cache(partial(trace, prober=SimpleNamespace(eager=pretend_to_run, control=Plan())))
    screen = SimpleNamespace(passes=lambda _base, script: passes_the_screen(script), learn=lambda *_: None)
    first = Script(ast.unparse(ast.parse(source)))
    for reduce in (*passes.OPENING, *passes.REPEATED):
        search = StridingSearch(first, Evidence(), oracle, screen=screen)
        reduce(Work(search, traced, lambda script: frozenset(script.text.split("\n")[-1:])))
    return [*seen, with_plain_names(first), *with_an_input_hoisted(first), *filter(None, [with_tensors_hoisted(first)])]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("number", range(len(ODD) + DRAWN))
def test_no_pass_raises_or_proposes_what_does_not_parse(number):
    choices = random.Random(number)
    proposed = proposals(ODD[number] if number < len(ODD) else choices.choice(definitions()), choices)
    assert proposed
    assert all(compile(script.text, "candidate", "exec") for script in proposed)


STORM = """
import torch

def fn(x, tag):
    return x * 2 if tag == "a" else x + len(tag)

compiled = torch.compile(fn, backend="eager")
columns = [[torch.ones(2)] * 20, ["t" * n for n in range(20)]]
for x, tag in zip(*columns):
    compiled(x, tag)
"""


def test_a_starred_loop_and_a_long_sum_get_a_repro(engine):
    engine.stop_when(lambda best: "x + x" not in best.text and "zip(*" not in best.text)
    report = engine.run(f"{STORM}print({' + '.join(['x'] * 400)})\n")
    assert (report.verdict, report.repro.verified, "x + x" in engine.repro) == ("recompile", True, False)


def broken(*_):
    raise KeyError("a row of the user's")


@pytest.mark.parametrize("part", ["pass", "route"])
def test_an_error_of_ours_loses_neither_the_verdict_nor_the_repro(engine, monkeypatch, part):
    if part == "pass":
        monkeypatch.setattr(graph_passes, "REPEATED", (broken, *graph_passes.REPEATED))
    else:
        monkeypatch.setattr(graph, "follow", broken)
        engine.stop_after(2)
    source = "import torch\n\ndef backend(graph, inputs):\n    raise ValueError('no')\n\n"
    report = engine.run(f"{source}torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(2))", may_slip=True)
    assert (report.verdict, report.repro.verified) == ("crash", True)
    [said] = [event.text for event in engine.events if "KeyError" in event.text]
    assert "user's" not in said
