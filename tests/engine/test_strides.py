"""The search that makes several edits for each probe, with a screen and an oracle that read the text."""

import ast
from types import SimpleNamespace

import pytest

from torchrepro_minify.candidates.source import parts
from torchrepro_minify.candidates.source.passes import cuts, expressions
from torchrepro_minify.candidates.source.passes.work import Work
from torchrepro_minify.candidates.source.script import script_from
from torchrepro_minify.candidates.source.trace import Trace
from torchrepro_minify.pipeline.routes.credit import lenders
from torchrepro_minify.search.edits import merged_lines
from torchrepro_minify.search.loop import Search
from torchrepro_minify.search.strides import StridingSearch

ANYTHING = SimpleNamespace(passes=lambda _base, _script: True, learn=lambda _base, _script: None)


def script(text):
    return script_from(ast.parse(text))


def searched(count, needed, workers=1, rounds=1):
    asked = []

    def oracle(candidate):
        asked.append(candidate)
        return all(f"print(-abs({number}))" in candidate.text for number in needed) or None

    first = script("\n".join(f"print(-abs({number}))" for number in range(count)))
    search = StridingSearch(first, True, oracle, workers=workers, screen=ANYTHING)

    def propose(_script, _position, node):
        is_whole = isinstance(node, ast.Expr) and "-" in ast.unparse(node)
        return [lambda tree, own: tree.body.remove(own) or True] if is_whole else []

    for _ in range(rounds):
        Work(search, lambda _: Trace()).sweep(propose)
    return search.best.text.split("\n"), len(asked)


@pytest.mark.parametrize("workers", [1, 2])
def test_sixty_edits_take_few_probes_and_those_that_lose_the_fault_are_undone(workers):
    left, probes = searched(60, [17, 41], workers, rounds=2)
    assert left == ["print(-abs(17))", "print(-abs(41))"]
    assert probes <= 30


def test_an_edit_that_was_refused_is_not_probed_again_while_the_script_is_much_the_same():
    needed = range(10)
    assert searched(12, needed, rounds=3) == searched(12, needed, rounds=1)


def test_changes_to_different_lines_merge_and_to_the_same_line_do_not():
    assert merged_lines("abcd", "bcd", "abcx") == list("bcx")
    assert merged_lines("abcd", "aycd", "axcd") is None


def test_a_local_edit_parses_only_its_own_statement(monkeypatch):
    long = script("\n".join(f"print({number} + len('a'))" for number in range(500)))
    parsed, parse = [], ast.parse
    monkeypatch.setattr(ast, "parse", lambda text, **how: parsed.append(text) or parse(text, **how))
    parts.part_of.cache_clear()
    edited = long.edited(
        3 * long.parts[0].nodes + 2, lambda tree, node: expressions._become(tree, node, "f'{7}'"), True
    )
    assert (edited.text.split("\n")[3], len(edited.parts)) == ("f'{7}'", 500)
    assert sum(map(len, parsed)) < 100


def test_the_slice_keeps_what_leads_to_the_compiled_call():
    first = script("""
import torch
model = make()
model.train()
optimiser = sgd(model)
fast = torch.compile(model)
for step in range(3):
    x = batch(step)
    loss = fast(x)
    optimiser.step()
    print(loss)
""")
    search = Search(first, True, lambda _: True)
    cuts.slice_back(Work(search, lambda _: Trace(), lambda _: frozenset({"loss = fast(x)"})))
    assert search.best.text == "\n".join(
        line for line in first.text.split("\n") if "optim" not in line and "print" not in line
    )


def test_a_library_is_credited_for_more_than_a_few_lines():
    theirs = "def walk(tree, depth):\n    stack = [tree]\n    while stack and depth:\n        yield stack.pop()"
    assert lenders(f"import torch\n{theirs.replace(' and depth', '')}", {"trees": theirs, "other": "pop()"}) == (
        "trees",
    )
    assert lenders("def walk(tree):\n    torch.sin(tree)", {"trees": theirs}) == ()
