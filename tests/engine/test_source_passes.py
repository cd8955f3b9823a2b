"""Each pass of the source route on a tiny script, with a fake oracle that runs it in this process."""

import ast
import contextlib
import textwrap
from collections import Counter
from types import SimpleNamespace

import pytest

from torchrepro_minify import intake
from torchrepro_minify.candidates.source.flatten import flattened
from torchrepro_minify.candidates.source.passes import (
    classes,
    cuts,
    expressions,
    functions,
    reduce_script,
    rounds,
    statements,
)
from torchrepro_minify.candidates.source.passes.work import Work
from torchrepro_minify.candidates.source.polish import with_an_input_hoisted
from torchrepro_minify.candidates.source.render import SourceSketch
from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.candidates.source.trace import Trace, trace
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.spec import UnpackLimits
from torchrepro_minify.probe.lifting.literals import NoLiteralError, literal
from torchrepro_minify.search.loop import Search
from torchrepro_minify.search.prober import Evidence
from torchrepro_minify.wire.differences import RESULT, Difference, Site
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Expressions


def run_traced(text, _plan):
    values, noted, later = {}, [], {}

    def note(number, value):
        noted.append(number)
        try:
            later.setdefault(number, []).append(literal(value))
            values.setdefault(number, later[number][0])
        except NoLiteralError:
            values.setdefault(number, None)
        return value

    exec(text, {"_note_": note, "print": lambda *_: None})
    return SimpleNamespace(
        passed=True, first=lambda kind: Expressions(values, Counter(noted), {n: own[1:] for n, own in later.items()})
    )


def reduced(source, reduce, prints):
    def oracle(script):
        printed = []
        try:
            exec(script.text, {"print": printed.append})
        except Exception:
            return None
        return Evidence() if prints in printed else None

    first = Script(ast.unparse(ast.parse(textwrap.dedent(source))))
    assert oracle(first)
    search = Search(first, Evidence(), oracle)
    reduce(Work(search, lambda script: trace(script, SimpleNamespace(eager=run_traced, control=Plan()))))
    return search.best.text.replace("\n\n", "\n")


@pytest.mark.parametrize(
    ("reduce", "source", "expected"),
    [
        (cuts.drop_unexecuted, "if len('a'):\n print(6)\nelse:\n print(0)", "print(6)"),
        (statements.delete_statements, "a = len('ab')\nb = a + 1\nc = abs(9)\nprint(b * 2)", "b = 3\nprint(b * 2)"),
        (statements.unwrap_blocks, "for i in range(5):\n if len('a'):\n  print(6)", "print(6)"),
        (
            statements.unwrap_blocks,
            "for a, b in zip([6], (1 for _ in 'x')):\n print(a * b)",
            "a = 6\nb = 1\nprint(a * b)",
        ),
        (expressions.replace_by_values, "print(len('abc') * 2)", "print(6)"),
        (expressions.replace_by_parts, "x = 6\nprint(abs(x) + 0)", "x = 6\nprint(x)"),
        (expressions.drop_elements, "print(max([1, 6, 2], default=0))", "print(max([6]))"),
        (expressions.drop_elements, "a = {'k': 6}\nprint(a['k'])", "a = 6\nprint(a)"),
        (expressions.shrink_numbers, "print(len([0] * 500) - 500 + 2 * 3)", "print(len([0] * 2) - 2 + 2 * 3)"),
        (functions.drop_parameters, "def f(a, b, c=1):\n print(b)\nf(1, 6)", "def f(b):\n    print(b)\nf(6)"),
        (
            functions.drop_parameters,
            "from functools import cache\ng = abs\ndef f(a):\n print(g(6))\ncache(f)(1)",
            "from functools import cache\ng = abs\ndef f():\n    print(g(6))\ncache(f)()",
        ),
        (functions.inline_calls, "def f(a, b=2):\n c = a * b\n return c\nprint(f(3))", "c = 3 * 2\nprint(c)"),
        (functions.inline_calls, "def f(a):\n return abs(a)\nprint(*map(f, [6]))", "print(*map(abs, [6]))"),
        (
            functions.inline_calls,
            "from contextlib import contextmanager\n@contextmanager\ndef f(a):\n abs(a)\n yield\nwith f(1):\n print(6)",
            "abs(1)\nprint(6)",
        ),
        (expressions.replace_by_parts, "[print(6) for _ in 'a']", "print(6)"),
        (functions.inline_variables, "a = abs(6)\nprint(a)", "print(abs(6))"),
        (functions.inline_variables, "a, b = 6, abs(1)\nprint(a * b)", "print(6 * abs(1))"),
        (
            functions.drop_parameters,
            "def f(a: int, *b, c=1, **d):\n print(a)\nf(6, c=2)",
            "def f(a):\n    print(a)\nf(6)",
        ),
        (expressions.replace_by_parts, "f'{print(6)}'", "print(6)"),
        (expressions.drop_elements, "a = [6 for _ in 'xy']\nprint(a[0])", "a = 6\nprint(a)"),
        (classes.dissolve_classes, "class A(int):\n pass\nprint(A(6))", "print(int(6))"),
        (
            rounds.hand_values_in,
            "def f(a):\n b = a * 2\n c = len(b)\n print(c)\nf('x')\nf('xyz')",
            "def f(c):\n    print(c)\nf(2)\nf(6)",
        ),
        (
            rounds.hand_values_in,
            "def f(a):\n b = len(a * 2)\n print(b)\nfor s in ('x', 'xyz'):\n f(s)",
            "def f(b):\n    print(b)\nfor s in (2, 6):\n    f(s)",
        ),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_pass_gives_exactly_this(reduce, source, expected):
    assert reduced(source, reduce, 6) == expected


def test_a_loss_of_starred_arguments_is_not_taken_for_a_sum_of_its_first():
    script = Script("loss(*pair).backward()")
    recorded = Trace(values=dict.fromkeys(range(20), "torch.randn((), requires_grad=True)"))
    search = Search(script, Evidence(), lambda _: None)
    expressions.replace_by_parts(Work(search, lambda _: recorded))
    assert search.best == script


def test_a_class_with_one_instance_becomes_functions_and_globals():
    source = """
    class Counter:
        def __init__(self, step):
            self.total, self.by = 0, step

        def __call__(self):
            self.total += self.by

    count = Counter(3)
    count()
    count()
    print(count.total)
    """
    assert reduced(source, classes.dissolve_classes, 6).splitlines()[:3] == [
        "def fn():",
        "    global total",
        "    total += by",
    ]


def test_all_passes_together_take_a_class_apart():
    source = """
    import math

    class Meter:
        def __init__(self, scale, unit):
            self.scale, self.unit = scale, unit

        def unused(self):
            return math.pi

        def show(self, value):
            if value > 1:
                print(value * self.scale)

    def main():
        meter = Meter(2, "m")
        for value in range(5):
            meter.show(value)

    main()
    """
    assert reduced(source, reduce_script, 4).count("\n") <= 2


def test_a_project_becomes_one_file(tmp_path):
    files = {
        "main.py": "import pkg.numbers as numbers\nfrom pkg import double as twice\nresult = twice(numbers.THREE)",
        "pkg/__init__.py": "from .ops import double",
        "pkg/ops.py": "from . import numbers\ndef double(x):\n    return x * numbers.TWO",
        "pkg/numbers.py": "TWO, THREE = 2, 3\nif __name__ == '__main__':\n    raise SystemExit",
    }
    for name, text in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(text)
    (tmp_path / "work").mkdir()
    project = intake.prepare(tmp_path / "in", JobOptions(entry="main.py"), tmp_path / "work", UnpackLimits())
    exec(ast.unparse(flattened(project)), names := {"__name__": "__main__"})
    assert names["result"] == 6


@pytest.mark.parametrize(
    "draw", ["torch.randint(0, 2, ())", "torch.empty(2).normal_()", "torch.ones(2).multinomial(1)"]
)
def test_a_repro_that_draws_is_seeded_as_its_probes_were(draw):
    assert "torch.manual_seed(0)" in SourceSketch(Script(f"import torch\nprint({draw})")).plain()
    assert "seed" not in SourceSketch(Script("import torch\nprint(torch.ones(2))")).plain()


def test_the_number_that_a_loop_runs_over_shrinks_and_no_other():
    source = "width, rounds = ([0] * 500, 0)\nfor _ in [0] * 400:\n    rounds += 1\nprint(rounds > 99)"
    assert reduced(source, expressions.shorten_long_loops, True) == source.replace("400", "100")


def test_an_item_of_a_comprehension_becomes_its_element():
    assert "for" not in reduced("print(tuple(abs(-2) for _ in range(3))[0])", expressions.replace_by_parts, 2)


def test_a_value_made_of_globals_is_hoisted_and_one_made_of_arguments_is_not():
    script = Script("block = [3]\ndef fn(a):\n    block.copy().extend(sorted(a))\nfn([])")
    [hoisted] = with_an_input_hoisted(script)
    assert hoisted.text.endswith("x.extend(sorted(a))\nx = block.copy()\nfn([])")


@pytest.mark.parametrize(("factor", "passes"), [(1.001, True), (1.1, False)])
def test_a_check_by_the_norm_holds_for_each_call_of_a_loop(factor, passes):
    sketch = SourceSketch(Script("import torch\nfor size in (0.0, 1.0):\n    fn(torch.full([2], size))"))
    line = len(sketch.plain().splitlines())
    site = Site("repro.py", line, line, 4, 29)
    text = sketch.comparing(Difference("value", "", 1, 0, 2, RESULT, site, True, by_norm="0.01"))
    factors = iter([1, 1, factor, factor])
    with contextlib.nullcontext() if passes else pytest.raises(AssertionError):
        exec(text, {"fn": lambda x: x * next(factors)})
