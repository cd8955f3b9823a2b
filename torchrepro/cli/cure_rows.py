"""The rows of a summary that tell of the patch, the cause, further faults and graph breaks."""

from torchrepro_minify.contract.report import Cause, Cure, Location, Report
from torchrepro_minify.draft.text import milliseconds, plural

Row = tuple[str, str]
_MOST_LISTED = 5


def place(location: Location) -> str:
    return f"{location.file}{f', cell {location.cell}' if location.cell else ''}, line {location.line}"


def _some(lines: list[str], what: str) -> str:
    more = [f"and {plural(len(lines) - _MOST_LISTED, f'more {what}')}, in report.json"] * (len(lines) > _MOST_LISTED)
    return "\n".join([*lines[:_MOST_LISTED], *more])


def _cost(cure: Cure) -> list[Row]:
    words = {"eager": "in eager", "compiled": "compiled", "cured": "cured"}
    graphs = [f"{count} {side}" for side, count in cure.graphs if count]
    times = [f"{milliseconds(ms)} {words[side]}" for side, ms in cure.step_ms if ms is not None]
    warning = ". With the patch it is slower than in eager." * cure.is_slower_than_eager
    return [row for row in (("Graphs", ", ".join(graphs)), ("Warm step", ", ".join(times) + warning)) if row[1]]


def patch_rows(report: Report) -> list[Row]:
    if (cure := report.cure) is None:
        return []
    state = "" if not report.workarounds else "verified: " if cure.verified else "NOT verified: "
    rows = [("Patch", state + cure.description), *_cost(cure), *([("Checked", cure.checked)] if cure.checked else [])]
    failed = [f"{tried.description} {tried.result}" for tried in cure.tried]
    shown = (
        f"{plural(len(failed), 'other change')}, listed in report.json" if cure.verified else _some(failed, "change")
    )
    return [*rows, *([("Failed", shown)] if failed else [])]


def patch_text(report: Report) -> str:
    """As a diff, by file or cell. A capture alone has only the lines to paste."""
    if report.cure is None or not report.cure.changes:
        return "\n".join(f"+{line}" for item in report.workarounds for line in item.change.splitlines())
    lines = []
    for change in report.cure.changes:
        lines.append(f"@@ {'in place of' if change.removed else 'before'} {place(change.start)}")
        lines += [*(f"-{line}" for line in change.removed), *(f"+{line}" for line in change.added)]
    return "\n".join(lines)


def _cause(found: Cause) -> str:
    return f"`{found.function}` in {found.package}/{found.file}, line {found.line}"


def cause_rows(report: Report) -> list[Row]:
    return [("Cause", _cause(found)) for found in dict.fromkeys([report.cause, report.library]) if found]


def fault_rows(report: Report) -> list[Row]:
    rows = [("Tests", _some(report.faults[0].tests, "test"))] if report.faults and report.faults[0].tests else []
    for number, fault in enumerate(report.faults[1:], 2):
        state = f"{fault.repro}; {'the patch cures it' if fault.is_cured else 'NOT cured'}"
        rows.append((f"Fault {number}", f"{fault.verdict} ({state}): {fault.summary}"))
        rows += [("Tests", _some(fault.tests, "test"))] if fault.tests else []
    if report.failing_in_eager:
        rows.append(("Eager too", f"These fail with compilation off:\n{_some(report.failing_in_eager, 'test')}"))
    return rows


def break_rows(report: Report) -> list[Row]:
    """Advice on speed, for a script with no fault."""
    lines = [
        (f"{place(own.location)}: {own.reason}" if own.location else own.reason)
        + ("" if own.ms is None else f" ({milliseconds(own.ms)} a call outside any graph)")
        for own in report.graph_breaks
    ]
    return [("Breaks", _some(lines, "break"))] if lines and not report.faults else []
