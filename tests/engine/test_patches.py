"""Remedies as edits of the user's files, and the patch that git must take."""

import ast
import json
import subprocess
from itertools import chain

import pytest

from tests.engine.test_any_python import ODD
from torchrepro_minify import intake
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.contract.report import Error, Recompile, Report, Workaround
from torchrepro_minify.contract.spec import UnpackLimits
from torchrepro_minify.draft.workarounds import is_a_setting
from torchrepro_minify.pipeline.cure.narrowing import fewest
from torchrepro_minify.remedies import arguments, breaks, diffs, rewrites, switches
from torchrepro_minify.remedies.patch import Patch, guarded
from torchrepro_minify.remedies.remedy import Clues
from torchrepro_minify.wire.records import Used

SCRIPT = """\
import os

os.environ["OMP_NUM_THREADS"] = "1"
import torch
from torch import nn


@torch.compile
def step(x, state):
    y = (x.sin()
         * 2)  # größer
    state["n"] += 1
    return y.cos()
"""
FALLBACK = switches.remedy_of([switches.of_part(Used("decomposition", "aten.silu.default", None))])


@pytest.fixture
def given(tmp_path_factory):
    def prepare(content, lines=(), request=8, name="train.py", report=None, **compile_arguments):
        path = tmp_path_factory.mktemp("project") / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        project = intake.prepare(path, JobOptions(), tmp_path_factory.mktemp("work"), UnpackLimits())
        file, report = str(next(iter(project.sources))), report or Report(verdict="accuracy", summary="")
        statements = [(file, line) for line in lines]
        return Clues(project, report, "inductor", compile_arguments, (file, request), statements)

    return prepare


def patched(clues, *remedies):
    patch = Patch.empty(clues.project)
    for remedy in remedies:
        patch = patch.having(remedy, "Why.", clues.request, "2.13.0+cpu")
    return patch


def text_of(patch):
    return next(iter(patch.project.sources.values())).text


def applied(clues, patch):
    root = clues.project.root
    subprocess.run(["git", "apply"], input=diffs.unified(patch), cwd=root, check=True)
    return (root / next(iter(clues.project.sources.values())).name).read_bytes()


def test_a_private_switch_stands_below_torchs_import_and_does_nothing_on_another_torch(given):
    text = text_of(patched(given(SCRIPT), FALLBACK))
    before, _, header = text.partition("\n# Why.\n")
    assert before.endswith("import torch\nfrom torch import nn\n")
    assert header.startswith('if torch.__version__.split("+")[0] == "2.13.0":\n')
    assert "cache_key_tag" in header.partition("@torch.compile\n")[0]


def test_a_file_that_does_not_name_torch_gets_the_import(given):
    clues = given("from torch import compile\n\ncompile(abs)(1)\n", request=3)
    assert text_of(patched(clues, FALLBACK)).startswith("from torch import compile\nimport torch\n\n# Why.\nif torch.")


def test_a_statement_that_stores_into_an_object_leaves_the_graph_whole(given):
    clues = given(SCRIPT, [12])
    remedy = next(breaks.out_of_the_graph(clues))
    lines = ["# Why.", "@torch.compiler.disable", "def in_eager():", '    state["n"] += 1', "in_eager()"]
    assert "".join(f"    {line}\n" for line in lines) in text_of(patched(clues, remedy))
    assert remedy.does == "The statement at train.py, line 12 is wrapped in `torch.compiler.disable`."


def test_under_fullgraph_a_break_also_loosens_the_call(given):
    clues = given(SCRIPT.replace("@torch.compile", "@torch.compile(fullgraph=True)"), [13], fullgraph="True")
    text = text_of(patched(clues, next(breaks.out_of_the_graph(clues))))
    assert "@torch.compile(fullgraph=False)\n" in text
    assert "    return torch.compiler.disable(lambda: y.cos())()\n" in text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("@torch.compile\ndef f(): ...", '@torch.compile(backend="aot_eager")\ndef f(): ...'),
        ("f = torch.compile((g))", 'f = torch.compile(g, backend="aot_eager")'),
        ("net.compile()", 'net.compile(backend="aot_eager")'),
        ("torch.compile(g, dynamic=(1),\n)(x)", 'torch.compile(g, dynamic=(1), backend="aot_eager",\n)(x)'),
        ("torch.compile(g, mode='max-autotune', **more)", 'torch.compile(g, **more, backend="aot_eager")'),
    ],
)
def test_each_spelling_of_the_call_takes_an_argument(given, before, after):
    clues = given(f"import torch\n{before}\n", request=2, **({"mode": "'max-autotune'"} if "mode" in before else {}))
    assert text_of(patched(clues, next(arguments.earlier_backends(clues)))) == f"import torch\n# Why.\n{after}\n"


@pytest.mark.parametrize(
    ("guard", "source"),
    [
        ("self.tick == 7", "L['self'].tick"),
        ("G['step'] == 3", "G['step']"),
        ("tensor 'batch['ids']' size mismatch at index 1. expected 4, actual 5", "L['batch']['ids']"),
    ],
)
def test_a_storm_makes_the_guarded_value_dynamic(given, guard, source):
    storm = Recompile(function="f", guard=guard, count=9, seconds=1, hit_limit=True)
    (remedy,) = arguments.dynamic_value(given(SCRIPT, report=Report(verdict="recompile", summary="", recompile=storm)))
    assert remedy.header == f'torch.compiler.config.dynamic_sources += ",{source}"'


def test_only_the_custom_op_that_torch_names_returns_contiguous_tensors(given):
    ops = [
        f'@torch.library.custom_op("own::{name}", mutates_args=())\ndef {name}(x):\n    return -x.T\n' for name in "ab"
    ]
    error = Error(type="AssertionError", message="", traceback="Error in op: torch.ops.own.b.default")
    clues = given("import torch\n" + "".join(ops), report=Report(verdict="crash", summary="", error=error))
    text = text_of(patched(clues, *rewrites.contiguous_results(clues)))
    assert (text.count("return -x.T\n"), text.endswith("return (-x.T).contiguous()\n")) == (1, True)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("train.py", SCRIPT.encode()),
        ("train.py", SCRIPT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("train.py", SCRIPT.replace("import os", "# coding: cp1252").rstrip().encode("cp1252")),
        ('my "best" train (1).py', SCRIPT.rstrip().replace("    ", "\t").encode()),
        ("my train.py", SCRIPT.encode()),
    ],
)
def test_git_applies_the_patch_to_the_file_as_it_was_saved(given, name, saved):
    clues = given(saved, [11, 13], name=name)
    patch = patched(clues, next(rewrites.opaque_copies(clues)))
    patch = patch.having(FALLBACK, "Why.", clues.request, "2.13.0")
    after = applied(clues, patch)
    assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(text_of(patch)))
    assert after.count(b"\r\n") == (after.count(b"\n") if b"\r" in saved else 0)
    assert after.startswith(saved[:20])


def test_a_patched_line_still_knows_its_place_in_the_upload(given):
    clues = given(SCRIPT, [12])
    patch = patched(clues, next(breaks.out_of_the_graph(clues)), FALLBACK)
    (path, source), *_ = patch.project.sources.items()
    assert patch.project.locate(path, source.lines.index("    return y.cos()") + 1).line == 13


def test_a_notebook_is_told_which_cell_gets_which_lines(given):
    codes = ["%pip install torch\nimport torch", "def f(x):\n    return x.sin()", "torch.compile(f)(torch.ones(1))"]
    cells = [{"cell_type": "code", "source": code} for code in codes]
    clues = given(json.dumps({"cells": cells}), name="train.ipynb")
    file, source = next(iter(clues.project.sources.items()))
    clues = Clues(clues.project, clues.report, None, statements=[(str(file), source.lines.index("def f(x):") + 2)])
    patch = patched(clues, next(breaks.out_of_the_graph(clues)))
    (change,) = diffs.changes(patch)
    assert (change.start.cell, change.start.line, change.removed) == (2, 2, ["    return x.sin()"])
    assert diffs.unified(patch) is None


@pytest.mark.parametrize("body", ODD, ids=range(len(ODD)))
def test_every_edit_of_odd_python_still_parses(given, body):
    text = "import torch\nasync def outer():\n" + "".join(f" {line}\n" for line in body.split("\n"))
    try:
        compile(text, "", "exec")
    except SyntaxError:
        text = f"import torch\n{body}\n"
    clues = given(text)
    for line in range(2, min(text.count("\n"), 30) + 1):
        own = Clues(clues.project, clues.report, None, statements=[(clues.request[0], line)])
        for remedy in chain(breaks.out_of_the_graph(own), rewrites.opaque_copies(own)):
            assert ast.parse(text_of(patched(own, remedy)))


@pytest.mark.parametrize("kind", ["lowering", "eager kernel", "pass", "decomposition", "python kernel"])
def test_a_switch_names_only_torch_and_so_may_be_public(kind):
    remedy = switches.remedy_of([switches.of_part(Used(kind, "aten.silu.default", None))])
    assert is_a_setting(Workaround(change=guarded(remedy, "2.13.0+cpu"), verified=True))


@pytest.mark.parametrize(
    ("cures", "spoils", "found"),
    [(["f"], "", "f"), (["c", "f"], "", "c"), (["bg"], "", "bg"), ([], "", ""), (["c"], "e", "c")],
)
def test_the_fewest_switches_that_cure_are_found_and_the_likeliest_preferred(cures, spoils, found):
    def result(some):
        is_cured = any(set(cure) <= set(some) for cure in cures)
        return "differs" if set(some) & set(spoils) else "passes" if is_cured else "fails"

    assert "".join(fewest("abcdefgh", result)) == found
