"""Finds the compiled call that raised or died."""

import signal
import textwrap
from dataclasses import replace

from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.contract.report import Error, Report
from torchrepro_minify.contract.wording import capitalised
from torchrepro_minify.draft.title import error_headline
from torchrepro_minify.frontends import FRONTENDS
from torchrepro_minify.frontends.frontend import Frontend
from torchrepro_minify.judge.errors import missing_tool
from torchrepro_minify.runtime.card import is_full
from torchrepro_minify.runtime.places import innermost, is_in_a_traced_backward, lines_of, torch_frames
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.symptoms.crash.blame import blame_for
from torchrepro_minify.symptoms.crash.failure import Crash, fatal_signal, recall
from torchrepro_minify.symptoms.crash.signature import Signature, headline, is_in_log, signature_of
from torchrepro_minify.symptoms.finding import Finding, calls_up_to, captures_of
from torchrepro_minify.symptoms.symptom import Answer, Clear, Symptom, got_past
from torchrepro_minify.wire.records import Differentiated, ErrorInfo, Raised, WorkedInEager
from torchrepro_minify.wire.sightings import Sighting

_LEADS = {"limitation": "This is a stated limitation, not a bug: ", "usage": "This is no bug in torch: "}
_BACKWARD = "the compiled backward pass"


def sentence(error: Error) -> str:
    clause = error_headline(error)
    return error.type + (f" ({textwrap.shorten(clause, 100, placeholder=' ...')})" if clause else "")


def _raising(error: ErrorInfo, backward: bool, has_graph: bool, setup: Setup, raiser: str) -> tuple[Report, Crash]:
    blame, advice = blame_for(error, FRONTENDS[setup.frontend].words.can_break_the_graph)
    phase = "backward" if backward else "forward"
    described = Error(type=error.type, message=headline(error.message), phase=phase, traceback=error.text)
    what = f"{_BACKWARD if backward else raiser} raises {sentence(described)}"
    summary = capitalised(f"{_LEADS.get(blame, '')}{what}, while eager works. {advice}".strip())
    stage = FRONTENDS[setup.frontend].evident_stage(has_graph, torch_frames(error.frames)[-2:])
    is_guarded = setup.frontend != "compile" and "Constraints violated" in error.message and bool(error.blamed)
    failure = Crash(stage=stage, signature=signature_of(error), backward=backward, needs_a_guard=is_guarded)
    return Report(verdict="crash", blame=blame, summary=summary, error=described), failure


def _sighted(sighting: Sighting, has_graph: bool) -> Finding | None:
    if sighting.error is None:
        return None
    return Finding(*_raising(sighting.error, sighting.backward, has_graph, Setup(), Frontend.words.code))


def _from_error(runs: Runs, process: Process, record: Raised) -> Finding:
    error, call, setup = record.error, record.call, Setup.at(process, record.call)
    location = innermost(runs.project, error.user_stack, error.blamed, error.outer_frames, record.caller)
    has_graph = record.graph >= 0 or record.phase != "compile"
    raiser = FRONTENDS[setup.frontend].raiser(process, call)
    report, failure = _raising(error, record.phase == "backward", has_graph, setup, raiser)
    return Finding(
        report.model_copy(update={"location": location}),
        replace(failure, before_build=record.phase == "compile" and not record.built and has_graph),
        call,
        setup,
        captures_of(process, record.graph),
        (record.graph, record.run) if record.run else None,
        lines_of(error.user_stack or error.blamed[-1:] or error.outer_frames),
        calls_up_to(process, call),
        lines_of(error.blamed),
    )


def _from_signal(runs: Runs, process: Process, number: int) -> Finding:
    position, signature = process.position, Signature(signal.Signals(number).name, signal=number)
    backward, stack = position.phase == "backward", (process.stacks() or [[]])[-1]
    phase = "backward" if backward else "forward"
    message = signal.strsignal(number) or ""
    error = Error(type=signature.type, message=message, signal=number, phase=phase, traceback=process.native_dump)
    setup = Setup.at(process, position.call)
    who = _BACKWARD if backward else FRONTENDS[setup.frontend].raiser(process, position.call)
    summary = capitalised(f"{who} dies by {sentence(error)}, while eager works.")
    # A corrupted heap is often noticed only after the graph that corrupted it has returned.
    graphs = [position.graph] if position.graph >= 0 else [record.graph for record in process.graphs[::-1][:4]]
    differentiated = position.graph < 0 and bool(process.first(Differentiated))
    return Finding(
        Report(verdict="crash", blame="torch", summary=summary, location=innermost(runs.project, stack), error=error),
        Crash(signature=signature, backward=backward or differentiated),
        position.call,
        setup,
        [capture for graph in graphs for capture in captures_of(process, graph)],
        (position.graph, position.run) if position.run else None,
        lines_of(stack),
        calls_up_to(process, position.call),
    )


def is_the_machines(error: ErrorInfo) -> bool:
    return bool(missing_tool(str(error))) or is_full(error)


def _further_on(runs: Runs) -> Finding | None:
    """The shadow run can get further than the compiled one. It then makes a call that raised again in eager."""
    for process in runs.shadow.processes if runs.has_run("shadow") and runs.is_cut_short else ():
        worked = {record.call for record in process.all(WorkedInEager)}
        for record in process.all(Raised):
            if record.call in worked and record.call >= runs.compiled.calls and not is_the_machines(record.error):
                return _from_error(runs, process, record)
    return None


def _works_in(eager: Process, record: Raised) -> bool:
    later = (own for own in eager.all(Raised) if own.phase == "backward" and own.call >= record.call)
    if is_in_a_traced_backward(record) and any(own.error.type == record.error.type for own in later):
        return False
    return got_past(eager, record.call, record.phase == "backward")


def examine(runs: Runs) -> Answer:
    """Also for an error that the script catches: people wrap the failing call to print what went wrong.

    Of several, the one in the user's log goes first.
    """
    compiled, log = runs.compiled, f"{runs.project.log}\n{runs.options.log}"
    for record in sorted(compiled.all(Raised), key=lambda own: not is_in_log(log, own.error.type, own.error.message)):
        process = compiled.owner(record)
        eager = runs.eager.named(process.name)
        if not is_the_machines(record.error) and _works_in(eager, record):
            return _from_error(runs, process, record)
    if (died := fatal_signal(compiled)) and not fatal_signal(runs.eager):
        process, number = died
        call = process.position.call
        if call and got_past(runs.eager.named(process.name), call, process.position.phase == "backward"):
            return _from_signal(runs, process, number)
    return _further_on(runs) or Clear()


SYMPTOM = Symptom("crash", examine, (Crash,), recall, sighted=_sighted, shows_in_any_run=True)
