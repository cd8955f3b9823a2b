"""What a finished job prints on standard output."""

from pathlib import Path

import typer
from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from torchrepro.cli import cure_rows
from torchrepro.cli.cure_rows import Row
from torchrepro.cli.progress import clock, fitted
from torchrepro.result import Result
from torchrepro.terminal import FAILED
from torchrepro_minify.contract.report import Report, Repro
from torchrepro_minify.contract.wording import with_flags
from torchrepro_minify.draft.text import plural, visible

_COLOURS = {"healthy": "green", "not_compiled": "yellow", "inconclusive": "yellow", "needs_environment": "yellow"}
_BLAME = {
    "torch": "a bug in torch",
    "limitation": "a limitation of torch",
    "usage": "the script breaks a rule of torch's",
}
_LONGEST_SHOWN, _OUTPUT_LINES = 60, 5


def finish(result: Result, out: Path, *, as_json: bool) -> None:
    """Print the result, and exit with the code that its verdict has."""
    if as_json:
        typer.echo(result.report.model_dump_json(indent=2))
    else:
        print_summary(result)
        main = [name for name in ("fix.patch", "repro.py", "issue.md", "report.json") if name in result.artifacts]
        more = f" and {len(result.artifacts) - len(main)} more" if len(result.artifacts) > len(main) else ""
        typer.echo(visible(f"\nSaved in {out}: {', '.join(main)}{more}"))
    if result.verdict == "inconclusive":
        raise typer.Exit(FAILED)


def print_summary(result: Result) -> None:
    console = Console(highlight=False, soft_wrap=True)
    report = result.report
    details = [
        f"in {report.stage}" if report.stage else "",
        f"({_BLAME.get(report.blame, report.blame)})" if report.blame else "",
    ]
    headline = " ".join(filter(None, [report.verdict, *details]))
    console.print(Text(f"\n{headline}", style=f"bold {_COLOURS.get(report.verdict, 'red')}"))
    console.print(Text(f"{fitted(with_flags(report.summary), console)}\n"))
    _print_rows(console, [*_finding_rows(report), *cure_rows.patch_rows(report)])
    if patch := cure_rows.patch_text(report):
        _print_code(console, patch, "diff")
        console.print()
    _print_rows(console, [*_other_rows(report), *_output_rows(result)])
    if result.repro:
        _print_code(console, result.repro, "python")


def _print_rows(console: Console, rows: list[Row]) -> None:
    for label, text in rows:
        console.print(Text.assemble((f"{label:<12}", "bold"), fitted(text, console, 12)))


def _print_code(console: Console, code: str, language: str) -> None:
    lines = [line if len(line) < 240 else f"{line[:120]} ..." for line in visible(code).splitlines()]
    more = [f"# ... {len(lines) - _LONGEST_SHOWN} more lines"] if len(lines) > _LONGEST_SHOWN else []
    console.print()
    console.print(Syntax("", language, theme="ansi_dark").highlight("\n".join(lines[:_LONGEST_SHOWN] + more)), end="")


def _output_rows(result: Result) -> list[Row]:
    """The end of what the script printed, where no repro or error tells more."""
    lines = result.artifacts.get("compiled.log", b"").decode(errors="replace").strip().splitlines()[-_OUTPUT_LINES:]
    is_telling = lines and not result.repro and not result.report.error
    return [("Its output", "\n".join(line[:200] for line in lines))] if is_telling else []


def _finding_rows(report: Report) -> list[Row]:
    rows = []
    if place := report.location:
        rows.append(("Where", cure_rows.place(place)))
    rows += cure_rows.cause_rows(report)
    if report.missing:
        rows.append(("Missing", ", ".join(report.missing)))
    if report.error and report.error.suggested_fixes:
        rows.append(("Torch says", report.error.suggested_fixes))
    return rows


def _other_rows(report: Report) -> list[Row]:
    rows = _repro_rows(report.repro, report) if report.repro else []
    rows += [*cure_rows.fault_rows(report), *cure_rows.break_rows(report)]
    rows += [("Also seen", f"{finding.verdict}: {with_flags(finding.summary)}") for finding in report.side_findings]
    rows += [("Note", with_flags(note)) for note in report.notes]
    if shortfall := report.shortfall:
        advice = "Try" if shortfall.is_open_ended else "It needs about"
        rows.append(("Cut short", f"{advice} --budget {shortfall.budget:.0f}\n{shortfall.basis}"))
    effort = clock(report.seconds) + (f", {plural(report.probes, 'probe')}" if report.probes else "")
    if environment := report.environment:
        device = f"{environment.device} (mapped from CUDA)" if environment.mapped_from_cuda else environment.device
        effort += f", with torch {environment.torch} on {device}"
    return [*rows, ("Took", effort)]


def _repro_rows(repro: Repro, report: Report) -> list[Row]:
    size = f"{plural(repro.lines, 'line')}, {plural(repro.ops, 'op')}"
    if report.original.lines:
        ops = f", {plural(report.original.ops, 'op')}" if report.original.ops else ""
        size += f" (from {plural(report.original.lines, 'line')}{ops})"
    rate = f"; failed in {repro.failures} of {repro.runs} runs" if repro.failures < repro.runs else ""
    rows = [("Repro", f"{'verified' if repro.verified else 'NOT verified'}: {size}{rate}")]
    if repro.requires:
        rows.append(("Requires", ", ".join(repro.requires)))
    if repro.caveat:
        rows.append(("Caveat", repro.caveat))
    if repro.has_user_data:
        rows.append(("Warning", "The repro holds values from your own script or data. Read it before you share it."))
    return rows
