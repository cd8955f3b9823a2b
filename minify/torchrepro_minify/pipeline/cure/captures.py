"""The cure for a capture. Only a script that shows the fault itself can verify one."""

from typing import Any

from torchrepro_minify.contract.report import Cure, Tried
from torchrepro_minify.pipeline.cure import wording
from torchrepro_minify.pipeline.cure.faults import Record
from torchrepro_minify.pipeline.cure.ladder import rungs
from torchrepro_minify.pipeline.cure.suspects import clues_to
from torchrepro_minify.pipeline.cure.treatment import NO_CURE
from torchrepro_minify.pipeline.cure.trial import Examiner
from torchrepro_minify.pipeline.publish import PATCH_NAME, Publisher
from torchrepro_minify.pipeline.replay import replayed
from torchrepro_minify.pipeline.subject import Subject
from torchrepro_minify.remedies import diffs
from torchrepro_minify.remedies.patch import Patch
from torchrepro_minify.remedies.remedy import Clues, Remedy
from torchrepro_minify.symptoms.finding import Finding

_NO_SCRIPT = "There was no script to try it on. `torchrepro run CAPTURE --project DIR` writes it as a patch."


def _on_the_graph(remedy: Remedy, subject: Subject) -> Finding | None:
    """What the whole captured graph does with it, on the captured values."""
    finding = subject.case.finding
    if not finding.graphs or not remedy.prelude:
        return None
    subject.say(f"Trying a change on the captured graph. {remedy.does}")
    return replayed(finding.graphs[0], finding, subject.case.options, subject.case.interpreter.under(remedy.prelude))


def _on_the_script(remedy: Remedy, subject: Subject, seen: Finding, clues: Clues) -> tuple[Patch | None, str]:
    assert seen.runs
    observer, torch = seen.runs.observer, subject.case.interpreter.facts.torch
    comment = wording.comment(remedy, subject.report, torch)
    patch = Patch.empty(observer.project).having(remedy, comment, clues.request, torch)
    subject.say(f"Trying a patch on the script. {remedy.does}")
    if not (trial := Examiner(observer).examine(patch, seen)).is_clear:
        return None, trial.result
    unseen = "The script did not show the fault here without the patch either, so the patch is not verified."
    return patch, f"{wording.how_checked(trial)} {unseen}"


def cure_of_a_capture(subject: Subject, seen: Finding | None, publisher: Publisher, known: list[str]) -> dict[str, Any]:
    """`seen` has the runs of the user's project, if there is one, in which the fault did not show."""
    project = seen.runs.project if seen and seen.runs else None
    clues = clues_to(seen or subject.case.finding, subject.outcome, subject.report, project, True)
    tried: list[Tried] = []
    for remedy in (own for rung in rungs(subject, clues, known, tried) for own in rung if own.screen):
        if (graph := _on_the_graph(remedy, subject)) and graph.failure:
            tried.append(Tried(description=remedy.does, result=f"On the captured graph: {graph.report.summary}"))
            continue
        patch, on_the_script = _on_the_script(remedy, subject, seen, clues) if seen else (None, _NO_SCRIPT)
        if seen and patch is None:
            tried.append(Tried(description=remedy.does, result=on_the_script))
            continue
        if patch and (text := diffs.unified(patch)):
            publisher.write(PATCH_NAME, text)
        agrees = ", and the captured graph agrees with eager" if graph and graph.report.verdict == "healthy" else ""
        checked, changes = f"With it the repro passes{agrees}. {on_the_script}", diffs.changes(patch) if patch else []
        cure = Cure(verified=False, description=remedy.does, checked=checked, changes=changes, tried=tried)
        record = Record(subject, [], [remedy])
        return {"cure": cure, "cause": record.cause, "workarounds": record.workarounds(1)}
    return {"cure": Cure(verified=False, description=NO_CURE, tried=tried)}
