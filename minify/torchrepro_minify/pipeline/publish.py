"""Puts the report together, and writes the artifacts so that a reader never sees half of one."""

import getpass
import os
import re
import socket
import tempfile
from pathlib import Path

import torchrepro_minify
from torchrepro_minify.candidates.text import count_lines
from torchrepro_minify.contract.report import Environment, Report, Repro, numbered
from torchrepro_minify.draft import draft_issue, with_issue_title
from torchrepro_minify.draft.attachments import ATTACHMENTS, without_paths
from torchrepro_minify.frontends.frontend import Frontend
from torchrepro_minify.intake import Project
from torchrepro_minify.pipeline.in_libraries import library_line, whose_it_is
from torchrepro_minify.pipeline.routes.choice import Outcome
from torchrepro_minify.pipeline.routes.shedding import Kept
from torchrepro_minify.pipeline.verify import placeless
from torchrepro_minify.runtime.interpreter import REPRO_NAME, Facts
from torchrepro_minify.runtime.places import innermost, spoken
from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.symptoms.finding import Finding

PATCH_NAME = "fix.patch"
_MAX_GUILTY_LINES = 20


def environment(facts: Facts, uses_cuda: bool, mapped_from_cuda: bool) -> Environment:
    return Environment(
        torch=facts.torch,
        python=facts.python,
        device="cuda" if uses_cuda else "cpu",
        mapped_from_cuda=mapped_from_cuda,
        cpu_capability=facts.cpu_capability,
    )


def _history(outcome: Outcome, frontend: Frontend) -> list[str]:
    draft, found = outcome.draft, [f"the environment variable {name}" for name, _ in outcome.draft.variables]
    if re.search(r"(compiler|_dynamo)\.reset\(", outcome.text):
        found.append("a compile cache that is warm from before a reset")
    if draft.evidence.compilations > 1:
        found.append("a recompilation")
    elif draft.evidence.difference and draft.evidence.difference.call > 1 and not frontend.has_steps:
        found.append("an earlier call")
    return found


def with_repro(finding: Finding, outcome: Outcome, project: Project) -> Report:
    report, reduced, draft, proof = finding.report, outcome.reduced, outcome.draft, outcome.proof
    seen = outcome.failure.as_seen(proof.failing, draft.evidence) if proof.failing else {}
    if error := seen.get("error"):
        seen["error"] = error.model_copy(update={"traceback": placeless(error.traceback)})
    repro = Repro(
        verified=proof.verified,
        route=reduced.route,
        lines=count_lines(outcome.text),
        ops=draft.evidence.ops,
        requires=outcome.requires,
        has_user_data=draft.kept != Kept.NOTHING,
        is_private=draft.kept == Kept.DATA,
        runs=proof.runs,
        failures=proof.failures,
        caveat=proof.caveat,
        log=proof.log,
        history=_history(outcome, finding.frontend),
        was_stopped_early=not reduced.finished,
        **seen,
    )
    stacks = draft.guilty[-_MAX_GUILTY_LINES:] or (tuple(finding.stack),)
    guilty = [
        line
        for stack in stacks
        if (line := next((frame for frame in reversed(stack) if project.locate(Path(frame[0]), frame[1])), None))
    ]
    location = innermost(project, guilty) if draft.guilty else None
    notes = [*report.notes, *outcome.credits]
    if repro.has_user_data:
        notes.append("The repro holds values from your own script or data. Look at them before you share it.")
    if repro.history:
        notes.append(f"The fault has a history. It needs {' and '.join(repro.history)}.")
    if not reduced.finished:
        notes.append("The search was stopped early, so a smaller repro may exist.")
    if proof.verified and proof.failures < proof.runs:
        notes.append(f"The repro failed in {proof.failures} of {proof.runs} runs.")
    hang = report.hang and report.hang.model_copy(update={"growth": reduced.growth, "grows_with": reduced.grows_with})
    is_own_backend = reduced.failure.stage is None and finding.frontend.last_stage(finding.setup) is None
    if is_own_backend:
        notes.append(f"Only the backend `{finding.setup.backend}` shows this. torch's `eager` and `aot_eager` do not.")
    if library := library_line(stacks[-1], project):
        notes.append(whose_it_is(library, report.blame))
    return report.model_copy(
        update={
            "repro": repro,
            "library": library,
            "cause": library if reduced.failure.stage in ("dynamo", "export") else None,
            **finding.frontend.stage_fields(reduced.failure.stage),
            "blame": None if is_own_backend else report.blame,
            "fingerprint": reduced.failure.fingerprint(draft.ops),
            "location": location or report.location,
            "summary": report.summary + (f" It comes from the code{spoken(location)}." if location else ""),
            "excerpts": report.excerpts or project.excerpts((Path(file), line) for file, line in guilty),
            "graph": list(draft.graph),
            "hang": hang,
            "notes": notes,
            "torch_settings": reduced.torch_settings or report.torch_settings,
        }
    )


def _user_names() -> list[str]:
    """A container may run under a user id that has no name."""
    try:
        return [getpass.getuser()]
    except (KeyError, OSError):
        return []


class Publisher:
    def __init__(self, out: Path, progress: Progress, private: list[Path]) -> None:
        self._out, self._progress = out, progress
        places = [
            *private,
            Path(os.environ.get("HOME", "/")),
            Path(tempfile.gettempdir()),
            Path(torchrepro_minify.__file__).parents[1],
        ]
        self._folders = [str(path) for place in places for path in (place, place.resolve())]
        self._private = [*self._folders, *_user_names(), socket.gethostname()]
        out.mkdir(parents=True, exist_ok=True)

    def write(self, name: str, text: str | bytes) -> None:
        partial = self._out / f".{name}.partial"
        partial.write_bytes(text if isinstance(text, bytes) else text.encode(errors="replace"))
        partial.replace(self._out / name)

    def write_report(self, report: Report, repro: str | None, artifacts: dict[str, str], number: int = 1) -> Report:
        """With its repro and draft. The other artifacts are of the first fault."""
        if repro is not None:
            report = with_issue_title(report, repro, self._private)
            self.write(numbered(REPRO_NAME, number), repro)
            versions = artifacts.get("versions.txt") or _short_versions(report)
            written = [name for name, text in artifacts.items() if text and number == 1]
            self.write(numbered("issue.md", number), draft_issue(report, repro, versions, self._private, written))
        self.write(numbered("report.json", number), report.model_dump_json(indent=2) + "\n")
        return report

    def announce(self, report: Report) -> None:
        """The verdict, before there is a repro. Its report is what stands if the job is killed in the search."""
        self.write_report(report, None, {})
        place = spoken(report.location)
        where = f" It shows{place}." if place and place.removeprefix(" at") not in report.summary else ""
        self._progress.log(report.summary + where, report.verdict)

    def publish(self, report: Report, repro: str | None, artifacts: dict[str, str]) -> Report:
        progress = self._progress
        progress.close_step()
        counters = {
            "probes": progress.probes,
            "seconds": round(progress.seconds, 1),
            "step_seconds": dict(progress.step_seconds),
        }
        for name, text in artifacts.items():
            if text:
                self.write(name, without_paths(name, text, self._folders) if name in ATTACHMENTS else text)
        report = self.write_report(report.model_copy(update=counters), repro, artifacts)
        progress.published()
        return report


def _short_versions(report: Report) -> str:
    if (found := report.environment) is None:
        return ""
    return f"PyTorch version: {found.torch}\nPython version: {found.python}\nCPU capability: {found.cpu_capability}"
