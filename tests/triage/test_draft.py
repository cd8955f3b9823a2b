import hashlib
import json
from urllib.parse import parse_qs, unquote_plus, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.triage.reports import COLLECT_ENV, HOSTILE, REPRO, VERDICTS, hostile_report, report
from torchrepro_minify.contract.report import Workaround
from torchrepro_minify.draft import draft_issue, duplicate_search_url, form_url, issue_title, retitled, with_issue_title
from torchrepro_minify.draft.attachments import without_paths
from torchrepro_minify.draft.fields import form_fields, may_quote_the_upload, warnings_of
from torchrepro_minify.draft.markdown import prose, table
from torchrepro_minify.draft.privacy import Scrubber
from torchrepro_minify.draft.workarounds import for_any_script

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FIELDS = ["🐛 Describe the bug", "Error logs", "Versions"]


def headings(draft, tag):
    tokens = MARKDOWN.parse(draft)
    return [tokens[i + 1].content for i, token in enumerate(tokens) if (token.type, token.tag) == ("heading_open", tag)]


def fences(draft):
    return [token.content for token in MARKDOWN.parse(draft) if token.type == "fence"]


@pytest.mark.parametrize("verdict", VERDICTS)
def test_every_draft_has_the_forms_three_fields_and_the_exact_repro(verdict):
    draft = draft_issue(report(verdict), REPRO, COLLECT_ENV)
    assert headings(draft, "h3") == FIELDS
    assert fences(draft)[0] == REPRO
    assert fences(draft)[-1] == f"{COLLECT_ENV}\n"


def test_a_draft_has_the_ablation_the_log_and_only_verified_workarounds():
    draft = draft_issue(report(), REPRO, "")
    assert '| `backend="inductor"` | fails |' in draft
    assert "| `dynamic=True` | fails in another way |" in draft
    assert "subsystem `lowerings`" in draft
    assert "in realize" in draft
    assert "pattern_matcher" in draft
    assert "mark_dynamic" not in draft


@pytest.mark.parametrize(
    ("verdict", "title", "actual"),
    [
        ("crash", "[inductor] AssertionError on `t` + `index_select` + `cumsum` + `add`: expected size 3==2", "3==2"),
        ("accuracy", "[inductor] Wrong gradient from `t`", "check prints `Mismatched elements: 1 / 4 (25.0%)`"),
        ("hang", "[inductor] Compilation hangs", "it is stuck in `fuse_nodes`"),
        ("memory", "[inductor] Compiled `t`", "`2.5 GiB compiled, 0.1 GiB in eager`"),
        ("recompile", "[dynamo] Repeated recompiles on the guard `m.n == 2`", "The guard that fails is `m.n == 2`"),
        ("slow", "[inductor] Compiled `t`", "`0.90 ms compiled, 0.20 ms in eager`"),
    ],
)
def test_each_symptom_is_told_in_its_own_words(verdict, title, actual):
    assert issue_title(report(verdict)).startswith(title)
    assert actual in draft_issue(report(verdict), REPRO, "").partition("**Actual:**")[2].partition("\n")[0]


SCRIPTS_OWN = ["64==32", "train.py", "0.42", "3 of 6", "call 9", "37.0", "6.0 GiB", "self.count", "41.00", "8 times"]


@pytest.mark.parametrize("has_log", [True, False])
@pytest.mark.parametrize("verdict", VERDICTS[:6])
def test_a_draft_has_none_of_the_scripts_numbers_places_or_source(verdict, has_log):
    edit = {"change": "y = torch.compiler.disable(lambda: secret(x))()  # at train.py:41", "verified": True}
    found = report(verdict, summary="It comes from the code at train.py:41.", workarounds=[edit])
    if not has_log:
        found = found.model_copy(update={"repro": found.repro.model_copy(update={"log": "", "accuracy": None})})
    draft = unquote_plus(draft_issue(found, REPRO, COLLECT_ENV))
    assert [text for text in [*SCRIPTS_OWN, "secret", "Workaround"] if text in draft] == []


def test_the_repros_own_error_comes_before_what_its_log_suggests():
    own = {"type": "AssertionError", "message": "size 2==2", "phase": "backward"}
    found = report(graph=[], repro=report().repro.model_dump() | {"error": own})
    assert issue_title(found) == "[inductor] AssertionError in backward: size 2==2"
    assert "It raises `AssertionError: size 2==2` in the backward pass." in draft_issue(found, REPRO, "")


def test_an_error_is_found_inside_torchs_wrapper():
    log = "torch._inductor.exc.InductorError: AssertionError: size 2==2\n\nSet TORCHDYNAMO_VERBOSE=1"
    found = report(graph=[], repro=report().repro.model_dump() | {"log": log})
    assert issue_title(found) == "[inductor] AssertionError: size 2==2"


def test_an_unfinished_draft_says_what_it_lacks_and_labels_nothing_collect_env():
    stopped = report(explained=False, ablation=[], repro=report().repro.model_dump() | {"was_stopped_early": True})
    draft = draft_issue(stopped, REPRO, "PyTorch version: 2.13.0\nPython version: 3.11.7\nCPU capability: AVX2")
    [(lead, gaps)] = warnings_of(draft)
    assert lead == "This draft is not finished."
    assert all(part in gaps for part in ("stopped early", "no ablation", "torch.utils.collect_env"))
    assert form_fields(draft)["Versions"] == "torch 2.13.0+cpu, Python 3.11.7, cpu (AVX2)"
    assert warnings_of(draft_issue(report(), REPRO, COLLECT_ENV)) == []


def test_a_draft_asks_for_the_trace_log_only_if_it_was_made():
    assert "attach torch_trace.log" in draft_issue(report(), REPRO, "", artifacts=["torch_trace.log"])
    draft = draft_issue(report(), REPRO, "")
    assert ("attach" in draft, "TORCH_TRACE=trace python repro.py" in draft) == (False, True)


@pytest.mark.parametrize("title", ["Mine", HOSTILE, r"\1 \g<0>"])
def test_retitling_gives_the_draft_that_the_title_would_have_given(title):
    draft = draft_issue(report("recompile"), REPRO, "")
    renamed = report("recompile", issue_title=title)
    assert retitled(draft, renamed) == draft_issue(renamed, REPRO, "")


def test_a_signal_is_named_and_its_changing_message_is_not():
    died = report(graph=[], error={"type": "SIGABRT", "message": "free(): invalid size", "signal": 6})
    assert issue_title(died) == "[inductor] Abort"


def test_a_crash_with_no_graph_is_named_for_torchs_function_and_its_log_has_no_carets():
    traceback = 'File "/env/site-packages/torch/_dynamo/dicts.py", line 4, in call_method\n  a[0]\n  ~^^^\nIndexError'
    own = report().repro.model_dump() | {"log": f"{traceback}: no; b"}
    found = report(stage="dynamo", graph=[], error={"type": "IndexError", "message": "other"}, repro=own)
    assert issue_title(found) == "[dynamo] IndexError in `dicts.call_method`: no"
    assert fences(draft_issue(found, REPRO, ""))[-1].endswith("in call_method\n  a[0]\nIndexError: no; b\n")


def test_the_jobs_title_is_nowhere_in_a_draft_and_one_chosen_for_the_issue_is():
    assert draft_issue(report(title="Acme's outage"), REPRO, "") == draft_issue(report(), REPRO, "")
    assert issue_title(report(issue_title=" My model\nbreaks ")) == "My model breaks"


def test_the_title_that_a_report_keeps_is_that_of_its_draft_without_private_names():
    own = report().repro.model_dump() | {"error": {"type": "OSError", "message": "gpu-7 is down"}}
    titled = with_issue_title(report(graph=[], repro=own), REPRO, ["gpu-7"])
    assert titled.issue_title == "[inductor] OSError: <private> is down"
    assert form_url(titled) in draft_issue(titled, REPRO, "", ["gpu-7"])


@pytest.mark.parametrize("verdict", VERDICTS)
def test_with_no_repro_the_title_and_the_links_quote_nothing_of_the_script(verdict):
    found = hostile_report(verdict, "canary").model_copy(
        update={"repro": None, "graph": [], "hang": None, "issue_title": ""}
    )
    found = found.model_copy(update={"error": found.error and found.error.model_copy(update={"type": "KeyError"})})
    assert "canary" not in issue_title(found) + form_url(found) + duplicate_search_url(found)


@pytest.mark.parametrize("verdict", VERDICTS[:6])
def test_a_private_repro_is_left_out_with_all_that_it_printed(verdict):
    printed = "AssertionError: canary\nlast reason: 0/7: row == 'canary'"
    error = {"type": "KeyError", "message": "canary", "traceback": printed}
    own = {"is_private": True, "has_user_data": True, "log": printed, "error": error, "caveat": "It reads canary."}
    draft = draft_issue(report(verdict, repro=report(verdict).repro.model_dump() | own), "row = 'canary'\n", "")
    assert "canary" not in draft
    assert "so it is left out" in warnings_of(draft)[-1][0]


def test_only_a_draft_of_an_earlier_release_is_said_to_quote_the_upload():
    assert may_quote_the_upload("<!-- Drafted by torchrepro. Read it and run the repro before you file it.\n-->")
    assert not may_quote_the_upload(draft_issue(report(), REPRO, ""))


def test_the_ablation_says_that_it_is_of_the_repro():
    assert "#### Ablation\n\nEach row is a run of the repro" in draft_issue(report(), REPRO, "")


def test_only_workarounds_that_quote_no_script_are_for_any_script():
    shared = [
        "import torch._inductor.config\ntorch._inductor.config.cpp.simdlen = 1",
        'torch.compile(..., backend="aot_eager")',
        "torch.export.export(..., dynamic_shapes=...)  # with torch.export.Dim.AUTO for every dimension",
    ]
    own = ["y = torch.compiler.disable(lambda: secret(x))()", "@torch.compiler.disable  # on `secret` at a.py, line 3"]
    found = for_any_script(report(workarounds=[Workaround(change=change, verified=True) for change in own + shared]))
    assert [item.change for item in found.workarounds] == shared


def test_a_trace_log_loses_its_paths_and_stays_json_with_the_right_hashes():
    def record(*strings):
        payload = json.dumps(strings, indent=0)
        head = f'V1 2 3 a.py:1] {{"artifact": {{}}, "has_payload": "{hashlib.md5(payload.encode()).hexdigest()}"}}'
        return "\n\t".join([head, *payload.split("\n")]) + "\n"

    pairs = {
        "/home/Ada L/my env/lib/python3.11/site-packages/torch/ir.py": "site-packages/torch/ir.py",
        'File "/nfs/run-1/alone/repro.py"\n/nfs/team/bin/g++ -I/nfs/team/include': 'File "repro.py"\ng++ -Iinclude',
        "x + 1  # fs/team a/run-1/alone/repro.py:9 in fn": "x + 1  # repro.py:9 in fn",
        "/home/ada /tmp/torchinductor_ada/x/y.so torchinductor_ada": "folder y.so torchinductor_user",
        "see https://pytorch.org/docs/x.html, (a)/b/c and 0/0": "see https://pytorch.org/docs/x.html, (a)/b/c and 0/0",
    }
    assert without_paths("torch_trace.log", record(*pairs), ["/home/Ada L/my env"]) == record(*pairs.values())


@pytest.mark.parametrize("blame", ["limitation", "usage"])
def test_a_draft_opens_by_saying_when_it_is_probably_no_bug(blame):
    assert draft_issue(report(blame=blame), REPRO, "").startswith("> **This is probably not a bug.**")
    assert "probably not a bug" not in draft_issue(report(), REPRO, "")


def test_a_repro_that_is_less_than_verified_says_so():
    assert "not verified" in draft_issue(report("recompile"), REPRO, "")
    flaky = draft_issue(report("accuracy"), REPRO, "")
    assert all(part in flaky for part in ("3 of 5 runs", "einops==0.8.1", "original data"))


def test_a_huge_report_fits_github_and_keeps_the_end_of_its_log():
    error = {
        "type": "E",
        "message": "m" * 99_999,
        "traceback": 'File "' + "a/" * 99_999 + "\nframe" * 50_000 + "the cause",
    }
    found = report(repro=report().repro.model_dump() | {"error": error, "log": error["traceback"]})
    draft = draft_issue(found, REPRO * 1000, COLLECT_ENV + "package==1\n" * 50_000)
    assert len(draft.replace("\n", "\r\n")) <= 65_536
    assert headings(draft, "h3") == FIELDS
    assert "attach `repro.py`" in draft
    assert fences(draft)[-2].endswith("the cause\n")


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ('File "/home/ada/my project/train.py", line 3', 'File "train.py", line 3'),
        ('File "secret/models/net.py", line 3', 'File "net.py", line 3'),
        (r'File "C:\Users\ada\train.py", line 3', 'File "train.py", line 3'),
        ("/opt/env/lib/python3.11/site-packages/torch/_inductor/ir.py:5", "torch/_inductor/ir.py:5"),
        ('FAILED at "/build/pytorch/aten/src/ATen/Foo.cpp":7', 'FAILED at "aten/src/ATen/Foo.cpp":7'),
        ("g++ /tmp/torchinductor_ada/ab/c.cpp -I/nfs/x/include by ada", "g++ c.cpp -Iinclude by <private>"),
        ("\x1b[35m/nfs/team/run.py\x1b[0m", "run.py"),
        ("no file ~/runs/7/a.pt or file:///nfs/b/c.whl", "no file a.pt or c.whl"),
        ("rank 0 on GPU-7 [10.1.2.3]:29500", "rank 0 on <private> [<address>]:29500"),
        ("in /job dir/x/y.py and /job dir", "in y.py and <folder>"),
    ],
)
def test_paths_and_names_are_removed(text, public):
    assert Scrubber(["gpu-7", "/job dir"], [text])(text) == public


@pytest.mark.parametrize(
    "text", ["see https://pytorch.org/docs/stable/x.html", "a/b/c and (x)/y/z", "square root", "cublas==12.1.3.1"]
)
def test_what_only_looks_private_stays(text):
    assert Scrubber(["root", "x", "/", ""])(text) == text


def test_nothing_private_is_left_anywhere_in_a_draft():
    leak = "at /home/ada/work/train.py on gpu-7.corp.example"
    for verdict in VERDICTS:
        draft = draft_issue(
            hostile_report(verdict, leak), f"# {leak}\n", f"{COLLECT_ENV} {leak}", ["gpu-7.corp.example"]
        )
        assert not any(secret in draft for secret in ("ada", "home", "gpu-7", "corp"))


def test_a_repro_is_shown_as_it_was_verified_or_not_at_all():
    source = "ada = 8 /4/2\ndata = b'AB+/tmp/x/CD'\n"
    assert fences(draft_issue(report(), source, "", ["ada"]))[0] == source
    draft = draft_issue(report(), "name = '/home/ada/x.pt'\n", "")
    assert ("x.pt" in draft, "The repro is left out" in draft) == (False, True)


@pytest.mark.parametrize("verdict", VERDICTS)
def test_markup_fences_and_terminal_codes_stay_text(verdict):
    text = f"{HOSTILE}\n```\n### Versions\n</details>-->"
    draft = draft_issue(hostile_report(verdict, text), f"'''{text}'''\n", COLLECT_ENV + text)
    html = MARKDOWN.render(draft)
    assert headings(draft, "h3") == FIELDS
    assert list(form_fields(draft)) == FIELDS
    assert "\n\n".join(f"### {name}\n\n{text}" for name, text in form_fields(draft).items()) in draft
    assert "Drafted by" not in form_fields(draft)["Versions"]
    assert "\x1b" not in draft
    assert "<img" not in html
    assert "<a " not in html
    assert (html.count("</details>"), html.count("-->")) == (1, 1)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(alphabet="`\\*_[]()<>!#@|~&:.-+= \n1a", min_size=1, max_size=14))
def test_prose_is_never_anything_but_text_and_code(text):
    tokens = MARKDOWN.parse(f"{prose(text)}\n\n{table(['a', 'b'], [[prose(text), 'last']])}")
    assert {token.tag for token in tokens} <= {"", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert {child.type for token in tokens for child in token.children or []} <= {"text", "code_inline"}
    assert [token.content for token in tokens if token.type == "inline"][-1] == "last"


def test_links_open_the_form_with_the_title_and_search_without_sizes():
    assert parse_qs(urlsplit(form_url(report())).query) == {
        "template": ["pt2-bug-report.yml"],
        "title": [issue_title(report())],
    }
    query = parse_qs(urlsplit(duplicate_search_url(report())).query)
    assert query == {"q": ["is:issue assertionerror expected size stride dim"]}
