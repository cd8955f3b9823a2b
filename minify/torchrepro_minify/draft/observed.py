"""What the repro itself was seen to do. The rest of a report tells of the user's script, with other sizes and names."""

import re

from torchrepro_minify.contract.report import Aspect, Error, Report

_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[+-]?\d+)?")
_LAST_GUARD = re.compile(r"last reason: (?:[\d/_]+: )?(.+?)(?:\s+# .*)?$", re.MULTILINE)
_VALUES = re.compile(r"(?m)^expected\S*=.*\n(?:(?: .*)?\n)*actual\S*=.*(?:\n+ .*)*")
_ASSERTION = re.compile(
    r"^AssertionError: (.*(?:\n(?:.*\n)?(?:Mismatched|Greatest|Expected|Absolute|Relative) .*)*)", re.M
)


def own_error(report: Report) -> Error | None:
    """Without its message where that may quote the user's data: if there is no repro, or only a private one."""
    repro, original = report.repro, report.error
    if repro is None or repro.is_private:
        error = (repro and repro.error) or original
        return error and error.model_copy(update={"message": ""})
    if repro.error or original is None:
        return repro.error
    # The type and the signal identify the fault, so the repro shares them. The message it need not share.
    messages = re.findall(rf"(?m)^(?:[\w.]+: )*[\w.]*\b{re.escape(original.type)}: (.*)", repro.log)
    is_backward = original.phase == "backward" and (original.signal is not None or "backward" in repro.log)
    return Error(
        type=original.type,
        message=messages[-1] if messages else "",
        signal=original.signal,
        phase="backward" if is_backward else None,
        traceback="" if original.signal else repro.log,
    )


def own_aspect(report: Report) -> Aspect | None:
    found = report.repro.accuracy if report.repro else report.accuracy
    return found.aspect if found else None


def own_guard(report: Report) -> str:
    if report.repro is None or report.repro.is_private:
        return ""
    guards = _LAST_GUARD.findall(report.repro.log)
    return guards[-1] if guards else ""


def own_hang_site(report: Report) -> str:
    """The function in which the script was stuck, if the repro's stack has it too."""
    site = report.hang.stuck_in if report.hang else ""
    if report.repro is None or not site:
        return site
    function = re.split(r"[ .:]", site)[-1]
    return site if re.search(rf"(?m)torch/.* in {re.escape(function)}$", report.repro.log) else ""


def failed_check(report: Report) -> list[str]:
    """What the repro's closing assertion printed, a line at a time."""
    printed = _ASSERTION.findall(report.repro.log if report.repro else "")
    return [line for line in printed[-1].split("\n") if line.strip()] if printed else []


def printed_values(report: Report) -> str:
    """Of both sides, where they are so few that the repro prints them."""
    found = _VALUES.search(report.repro.log if report.repro else "")
    return found[0] if found else ""


def has_only_printed_numbers(text: str, report: Report) -> bool:
    """Whoever runs the repro must be able to find each number that the issue quotes."""
    return set(_NUMBER.findall(text)) <= set(_NUMBER.findall(report.repro.log if report.repro else ""))
