"""`issue.md`: a title, then the three fields of PyTorch's form. It describes the repro, and nothing of the upload."""

from collections.abc import Collection, Sequence

from pydantic import JsonValue

from torchrepro_minify.contract.report import Ablation, Report, RuntimeResult
from torchrepro_minify.contract.versions import history, version
from torchrepro_minify.draft import readiness
from torchrepro_minify.draft.behaviour import expected_and_actual, introduction
from torchrepro_minify.draft.fields import DESCRIPTION, FOOTER, LOGS, VERSIONS
from torchrepro_minify.draft.links import duplicate_search_url, form_url
from torchrepro_minify.draft.markdown import block, code, prose, table
from torchrepro_minify.draft.observed import own_error
from torchrepro_minify.draft.privacy import Scrubber
from torchrepro_minify.draft.text import trim_log
from torchrepro_minify.draft.title import issue_title
from torchrepro_minify.draft.workarounds import for_any_script, is_a_setting

GITHUB_LIMIT = 65_536
RESULTS = {"fails": "fails", "passes": "passes", "differs": "fails in another way", "unknown": "could not be run"}


def draft_issue(
    report: Report, repro: str, versions: str, private: Sequence[str] = (), artifacts: Collection[str] = ()
) -> str:
    """`versions` is the output of `collect_env`. `private` lists paths, user names and host names to leave out.

    `artifacts` names the files that were written beside the draft.
    """
    scrub = Scrubber(private, [report.model_dump_json(), repro, versions])
    report = _public(report, repro, scrub)
    opening = [f"> {warning}" for warning in readiness.warnings(report, versions)]
    opening += [f"# {prose(issue_title(report))}", f"### {DESCRIPTION}", *introduction(report)]
    findings = [*_caveats(report), *expected_and_actual(report), *_explanation(report)]
    closing = [f"### {LOGS}", _log(report), f"### {VERSIONS}", _versions(report, scrub(versions))]
    closing.append(_how_to_file(report, has_trace=readiness.TRACE_LOG in artifacts))

    source = block(repro, "python") if repro.strip() else "There is no standalone repro."
    if (report.repro and report.repro.is_private) or scrub.names_a_place(repro):
        source = "The repro is left out, since it holds data that may be private."
    too_long = "The repro is too long for an issue: attach `repro.py`."
    drafts = (
        "\n\n".join([*opening, *middle, *closing]) + "\n"
        for middle in ([source, *findings], [too_long, *findings], [too_long])
    )
    # A browser sends each newline as two characters, and GitHub counts both.
    return next((text for text in drafts if len(text) + text.count("\n") <= GITHUB_LIMIT), "\n\n".join(opening))


def with_issue_title(report: Report, repro: str, private: Sequence[str] = ()) -> Report:
    """With the title that its draft gets, so that a page can link to the form without knowing what is `private`."""
    untitled = report.model_copy(update={"issue_title": ""})
    scrub = Scrubber(private, [untitled.model_dump_json(), repro])
    return report.model_copy(update={"issue_title": issue_title(_public(untitled, repro, scrub))})


def _public(report: Report, repro: str, scrub: Scrubber) -> Report:
    """Without all that a private repro printed."""
    if (own := report.repro) and (own.is_private or scrub.names_a_place(repro)):
        error = own_error(report)
        unquoted = {
            "log": "",
            "caveat": None,
            "error": error and error.model_copy(update={"message": "", "traceback": ""}),
            "accuracy": own.accuracy and own.accuracy.model_copy(update={"detail": ""}),
        }
        rows = [row.model_copy(update={"error": ""}) for row in report.ablation]
        report = report.model_copy(
            update={"repro": own.model_copy(update=unquoted | {"is_private": True}), "ablation": rows}
        )
    return _scrubbed(report, scrub)


def _scrubbed(report: Report, scrub: Scrubber) -> Report:
    """Scrub before any text is escaped or cut short, which could leave half a name unrecognised."""
    fixed = {"verdict", "stage", "blame", "route", "aspect", "result", "setting", "kind", "phase", "frontend"}

    def walk(value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {key: item if key in fixed else walk(item) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item) for item in value]
        return scrub(value) if isinstance(value, str) else value

    return Report.model_validate(walk(report.model_dump(mode="json")))


def _caveats(report: Report) -> list[str]:
    repro, notes = report.repro, []
    if repro is None:
        return []
    if not repro.verified:
        notes.append("**This repro is not verified:** it was not seen to fail by itself in a fresh interpreter.")
    if repro.failures < repro.runs:
        notes.append(f"It failed in {repro.failures} of {repro.runs} runs.")
    if repro.caveat:
        notes.append(prose(repro.caveat))
    if repro.requires:
        notes.append(f"It needs {', '.join(code(name, 80) for name in repro.requires[:10])}.")
    return [" ".join(notes)] if notes else []


def _cause(report: Report) -> list[str]:
    """A library is named only if the repro needs it, since it may be the user's own."""
    needed = {name.partition("=")[0].replace("-", "_") for name in report.repro.requires} if report.repro else set()
    lines = [
        f"{code(found.function)} in {code(f'{found.package}/{found.file}')}, line {found.line}. {prose(found.evidence)}"
        for found in dict.fromkeys([report.cause, report.library])
        if found and found.package in {"torch", *needed}
    ]
    return ["#### Cause", *lines] if lines else []


def _explanation(report: Report) -> list[str]:
    parts = _cause(report)
    if report.ablation:
        rows = [(code(ablated(report, row)), _outcome(row)) for row in report.ablation]
        heading = "`torch.compile(...)`" if report.frontend == "compile" else "export"
        parts += [
            "#### Ablation",
            "Each row is a run of the repro with one setting changed.",
            table([heading, "result"], rows),
        ]
    if found := report.bisection:
        levels = {"backend": found.backend, "subsystem": found.subsystem, "application": found.application}
        named = ", ".join(f"{level} {code(name)}" for level, name in levels.items() if name)
        parts.append(f"`CompilerBisector` points to {named}.")
    if report.runtimes:
        own = [RuntimeResult(runtime="", torch=report.environment.torch, result="fails")] if report.environment else []
        tried = sorted([*report.runtimes, *own], key=lambda row: version(row.torch))
        rows = [(code(row.torch), RESULTS[row.result]) for row in tried]
        parts += ["#### Other versions", *filter(None, [history(tried)]), table(["torch", "result"], rows)]
    settings = [item.change for item in for_any_script(report).workarounds if item.verified and is_a_setting(item)]
    if settings:
        parts += ["#### Workaround", "With this, the fault is gone from the repro and from the original script:"]
        parts += [block(trim_log(change, 1500, 24), "python") for change in settings[:3]]
    return parts


def _outcome(row: Ablation) -> str:
    return RESULTS[row.result] + (f": {code(row.error, 120)}" if row.error else "")


def ablated(report: Report, row: Ablation) -> str:
    """A row's setting as it is written in a call."""
    if report.frontend != "compile":
        return {"backend": f"up to {row.value}", "mode": row.value, "dynamic": f"dynamic={row.value}"}[row.setting]
    return f"{row.setting}={row.value}" if row.setting == "dynamic" else f'{row.setting}="{row.value}"'


def _log(report: Report) -> str:
    """The repro's own log matches the code above it. What a dying process prints changes from run to run."""
    repro, error = report.repro, own_error(report)
    if error and error.signal:
        return "The process dies with no traceback."
    if repro and repro.is_private:
        return "The log is left out, since it may quote that data."
    log = repro.log if repro else ""
    if repro and repro.error and not log.strip():
        log = repro.error.traceback
    # The carets under each line of source would take a third of the room.
    log = "\n".join(line for line in log.split("\n") if not line or line.strip(" ^~"))
    return block(trim_log(log, 10_000, 80)) if log.strip() else "No output was recorded."


def _versions(report: Report, versions: str) -> str:
    parts = []
    if environment := report.environment:
        device = environment.device + (f" ({environment.cpu_capability})" if environment.cpu_capability else "")
        parts.append(prose(f"torch {environment.torch}, Python {environment.python}, {device}"))
    if readiness.is_collect_env(versions):
        listing = block(trim_log(versions, 12_000, 200))
        parts.append(f"<details><summary>collect_env</summary>\n\n{listing}\n\n</details>")
    return "\n\n".join(parts) or "Not recorded."


def _how_to_file(report: Report, *, has_trace: bool) -> str:
    return (
        f"{FOOTER} Run the repro and read all of this before you file it.\n"
        f"{readiness.trace_request(has_trace)}\n"
        f"Search for duplicates: {duplicate_search_url(report)}\n"
        f"The form, one field per heading above: {form_url(report)}\n-->"
    )
