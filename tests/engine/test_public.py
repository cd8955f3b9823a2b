"""Canaries are planted in all that a script can read. None may reach a file that is meant for GitHub."""

import re
import shutil
import textwrap
from dataclasses import replace

import pytest

from tests.engine.canaries import leaks
from tests.engine.scripts import replacing
from tests.engine.watching import watched
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.symptoms.crash.signature import words
from torchrepro_minify.symptoms.fingerprint import hashed
from torchrepro_minify.wire.plan import Plan

__all__ = ["watched"]

ROWS = """
import torch


@torch.compile(backend="eager")
def score(x, row):
    return x + 1 if row != "" else x


for row in open("accounts.csv").read().splitlines():
    score(torch.ones(2), row)
"""

READS = """
import os, torch
rate, account = open("numbers.txt").read().split()
rate, account = float(rate), int(account)
url, token, here = "https://canary.example/bucket?key=canary", os.environ["ACCESS"], os.getcwd()
weights, ids = torch.full((6,), 731.625), torch.tensor([account, account + 2])
"""

REFUSES_ERF = """
def backend(graph, inputs):
    if any(node.target == "erf" for node in graph.graph.nodes):
        raise ValueError("no erf here")
    return graph.forward
"""

GRAPH = """
def fn(batch):
    return (batch["canary_column"] * rate + batch["ids"].sum() + account).erf().cos()

torch.compile(fn, backend=backend)({"canary_column": weights, "ids": ids})
"""


def project(engine, script):
    folder = engine.folder / "canary-project"
    folder.mkdir()
    (folder / "accounts.csv").write_text("".join(f"account-{44001 + n},overdrawn\n" for n in range(12)))
    (folder / "numbers.txt").write_text("86.4375 44017")
    (folder / "canary_script.py").write_text(textwrap.dedent(script))
    return folder


def run(engine, script, **options):
    given = {"entry": "canary_script.py", "title": "Canary Corp's outage", "env": {"ACCESS": "canary-token"}}
    return engine.run(project(engine, script), **given | options)


def stop_at_the_first_candidate(engine):
    """As with a fresh interpreter, the stop does not end the fork that verifies."""
    engine.on_event = lambda event: event.kind == "best" and engine.stop.set()
    verify = engine._run_in_a_fork
    engine._run_in_a_fork = lambda text, limits, env: verify(text, replace(limits, can_be_stopped=False), env)


def assert_clean(engine, report, route):
    assert leaks(engine, report) == {}
    assert (report.repro.route, report.repro.verified, report.repro.has_user_data) == (route, True, False)
    assert engine.repro in (engine.out / "issue.md").read_text()


def test_rows_that_recompile_a_function_become_made_up_strings(engine):
    stop_at_the_first_candidate(engine)
    report = run(engine, ROWS)
    assert_clean(engine, report, "source")
    assert len(set(re.findall(r'compiled\(.*, "(\w)"\)', engine.repro))) == 9 + 2, "with the two spare calls"
    assert re.search(r"on the guard `row == '\w'`", (engine.out / "issue.md").read_text())


@pytest.mark.parametrize("route", ["graph", "source"])
def test_a_search_that_is_stopped_at_once_still_sheds_every_value(engine, route):
    stop_at_the_first_candidate(engine)
    report = run(engine, READS + REFUSES_ERF + GRAPH + "print(url, token, here)", route=route)
    assert any("stopped early" in note for note in report.notes)
    assert_clean(engine, report, route)


def test_a_capture_sheds_them_without_its_script(engine):
    run(engine, READS + REFUSES_ERF.replace('"erf"', "'erf' and len(graph.graph.nodes) > 7") + GRAPH, task="capture")
    report = engine.run(engine.folder / shutil.copy(engine.out / "capture.zip", engine.folder))
    assert_clean(engine, report, "graph")


def test_an_error_that_quotes_a_value_quotes_the_made_up_one_and_keeps_its_fingerprint(engine):
    script = """
        import torch
        row = open("accounts.csv").readline().strip()

        def backend(graph, inputs):
            return {}[row + " of canary town"]

        torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(3))
    """
    report = run(engine, script)
    assert report.error.message == "'account-44001,overdrawn of canary town'"
    assert report.repro.error.message == "'ba'"
    assert report.fingerprint == hashed("crash", "KeyError", (), words(report.error.message))
    assert_clean(engine, report, "graph")


def test_an_export_sheds_the_values_that_its_module_holds(engine):
    script = """
        class Model(torch.nn.Module):
            def forward(self, x):
                return x.sin() if (x * rate).sum() > account and token != url else x

        torch.export.export(Model(), (weights,))
    """
    stop_at_the_first_candidate(engine)
    script = READS.replace('open("numbers.txt").read()', "'86.4375 44017'") + textwrap.dedent(script)
    report = run(engine, script)
    assert report.frontend == "export"
    assert_clean(engine, report, "source")


def test_a_real_tensor_that_cannot_be_shed_stays_out_of_the_draft_and_the_dumps(engine):
    wrong = "return args[0].erf() + (args[0].numel() == 60 and bool((args[0].diff() == 1).all()))"
    call = "torch.compile(lambda x: torch.erf(x), backend=backend)(torch.arange(60) + 731.625)"
    report = run(engine, f"import torch\n{textwrap.dedent(replacing('torch.erf', wrong))}\n{call}")
    assert (report.repro.verified, report.repro.has_user_data) == (True, True)
    assert "decode(" in engine.repro
    assert "decode(" not in (engine.out / "issue.md").read_text()
    assert leaks(engine, report, but=["repro.py"]) == {}


def test_the_watchs_capture_of_a_recompile_sheds_the_rows_that_it_saw(engine, watched):
    watched("""
        fn = torch.compile(lambda x, row: x + 1 if row != "" else x, backend="eager")
        for number in range(12):
            fn(torch.ones(2), f"account-{44001 + number},overdrawn")
    """)
    stop_at_the_first_candidate(engine)
    assert_clean(engine, engine.run(engine.captures()[0]), "source")


def test_a_trace_sheds_the_numbers_and_the_keys_that_its_graph_has_built_in(engine):
    script = """
        import torch

        def fn(batch):
            batch["canary_column"].add_(44017)
            return batch["other"] * 86.4375

        shared = torch.ones(4)
        torch.compile(fn, backend="aot_eager")({"canary_column": shared.view(torch.int32), "other": shared})
    """
    engine.diagnose("print()")
    logs = engine.folder / "logs"
    engine.interpreter.run(Plan(task="trace", env={"TORCH_TRACE": str(logs)}), Limits(60), textwrap.dedent(script))
    stop_at_the_first_candidate(engine)
    assert_clean(engine, engine.run(logs, route="source"), "source")
