"""Eager works; compiled raises or dies by a signal."""

import signal
import textwrap
from dataclasses import replace

from torchrepro_minify.contract.report import Error, Report, Stage
from torchrepro_minify.diagnose.blame import blame_for
from torchrepro_minify.diagnose.environment import is_missing_toolchain
from torchrepro_minify.diagnose.finding import Failure, Finding, Setup, calls_up_to, captures_of
from torchrepro_minify.diagnose.identity import Signature, headline, signature_of, torch_frames
from torchrepro_minify.runtime.places import innermost, lines_of, spoken
from torchrepro_minify.draft.title import error_headline
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.run import Process, Record, Run

_SIGNALS = {
    "Segmentation fault": signal.SIGSEGV,
    "Floating": signal.SIGFPE,
    "Aborted": signal.SIGABRT,
    "Bus error": signal.SIGBUS,
    "Illegal instruction": signal.SIGILL,
}


def fatal_signal(run: Run) -> tuple[Process, int] | None:
    """From the dump and not the exit status, since the process that dies may be a child of the script."""
    for process in run.processes:
        for text, number in _SIGNALS.items():
            if f"Fatal Python error: {text}" in process.native_dump:
                return process, int(number)
    return None


def signal_signature(number: int) -> Signature:
    return Signature(signal.Signals(number).name, signal=number)


def got_past(eager: Process, call: int, backward: bool) -> bool:
    if any(record["call"] == call and (backward or record["phase"] != "backward") for record in eager.all("error")):
        return False
    if eager.position.call != call:
        return eager.position.call > call
    has_differentiated = any(record["call"] == call for record in eager.all("backward"))
    return eager.position.phase == "script" and (has_differentiated or not backward or call > 300)


def _stage(record: Record) -> Stage | None:
    """Where the evidence leaves no doubt. Otherwise a probe with each backend decides."""
    if record["graph"] < 0 and record["phase"] == "compile":
        return "dynamo"
    return (
        "inductor"
        if any(name.startswith("_inductor/") for name in torch_frames(record["error"]["frames"])[-2:])
        else None
    )


def _sentence(error: Error) -> str:
    clause = error_headline(error)
    return error.type + (f" ({textwrap.shorten(clause, 100, placeholder=' ...')})" if clause else "")


def from_error(runs: Runs, process: Process, record: Record) -> Finding:
    error, call, backward = record["error"], record["call"], record["phase"] == "backward"
    blame, advice = blame_for(error)
    inside = error["user_stack"] or error["blamed"][-1:] or error["outer_frames"]
    location = innermost(runs.project, error["user_stack"], error["blamed"], error["outer_frames"], record["caller"])
    phase = "backward" if backward else "forward"
    described = Error(type=error["type"], message=headline(error["message"]), phase=phase, traceback=error["text"])
    subject = {
        "torch": "",
        "limitation": "This is a stated limitation, not a bug: ",
        "usage": "This is no bug in torch: ",
    }
    what = f"the compiled {'backward pass' if backward else 'code'} raises {_sentence(described)}"
    summary = f"{subject[blame]}{what}, while eager works. {advice}".strip()
    before_build = record["phase"] == "compile" and not record["built"] and record["graph"] >= 0
    return Finding(
        Report(
            verdict="crash", blame=blame, summary=summary[0].upper() + summary[1:], location=location, error=described
        ),
        Failure("crash", _stage(record), signature_of(error), backward=backward, before_build=before_build),
        call,
        Setup.at(process, call),
        captures_of(process, record["graph"]),
        (record["graph"], record["run"]) if record["run"] else None,
        lines_of(inside),
        calls_up_to(process, call),
        lines_of(error["blamed"]),
    )


def _from_signal(runs: Runs, process: Process, number: int) -> Finding:
    position, signature = process.position, signal_signature(number)
    backward, stack = position.phase == "backward", (process.stacks() or [[]])[-1]
    phase = "backward" if backward else "forward"
    message = signal.strsignal(number) or ""
    error = Error(type=signature.type, message=message, signal=number, phase=phase, traceback=process.native_dump)
    summary = f"The compiled {'backward pass' if backward else 'code'} dies by {_sentence(error)}, while eager works."
    # A corrupted heap is often noticed only after the graph that corrupted it has returned.
    graphs = [position.graph] if position.graph >= 0 else [record["graph"] for record in process.graphs[::-1][:4]]
    differentiated = position.graph < 0 and bool(process.first("differentiated"))
    return Finding(
        Report(verdict="crash", blame="torch", summary=summary, location=innermost(runs.project, stack), error=error),
        Failure("crash", None, signature, backward=backward or differentiated),
        position.call,
        Setup.at(process, position.call),
        [capture for graph in graphs for capture in captures_of(process, graph)],
        (position.graph, position.run) if position.run else None,
        lines_of(stack),
        calls_up_to(process, position.call),
    )


def examine(runs: Runs) -> Finding | None:
    """Also for an error that the script catches: people wrap the failing call to print what went wrong."""
    compiled = runs.compiled
    for record in compiled.all("error"):
        process = compiled.owner(record)
        eager = runs.eager.named(process.name)
        if not is_missing_toolchain(record["error"]) and got_past(eager, record["call"], record["phase"] == "backward"):
            return from_error(runs, process, record)
    if (died := fatal_signal(compiled)) and not fatal_signal(runs.eager):
        process, number = died
        call = process.position.call
        if call and got_past(runs.eager.named(process.name), call, process.position.phase == "backward"):
            return _from_signal(runs, process, number)
    return None


def after_the_call(runs: Runs, fatal: Record) -> Finding:
    """The script's own code raises, and only when compilation is on."""
    process = runs.compiled.lead
    record = {**fatal, "call": runs.calls, "phase": "script", "graph": 0, "run": 0, "built": True, "caller": []}
    finding = from_error(runs, process, record)
    assert finding.report.error and finding.failure
    advice = blame_for(fatal["error"])[1]
    what = f"{_sentence(finding.report.error)}{spoken(finding.report.location)}"
    summary = f"With compilation on, and only then, the script raises {what}. {advice}".strip()
    report = finding.report.model_copy(update={"summary": summary})
    return replace(finding, report=report, failure=replace(finding.failure, stage=None), graphs=[], stack=[], calls=[])
