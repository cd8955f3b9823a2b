"""Tells what a report says of the bug from what it says of one script, which it may quote."""

import re

from torchrepro_minify.contract.report import Report, Workaround

_LITERAL = r'([\w.]+|"[\w,. ]*")'
_SETTING = re.compile(
    rf"import torch[\w.]*|torch[\w.]*config\.[\w.]+ \+?= {_LITERAL}|torch\.compile\(\.\.\., (dynamic|fullgraph)=\w+\)"
    r"|torch\.(_inductor|ops\.(aten|prims))\.[\w.]+\(((torch[\w.]+|None|\w+=True)(, |(?=\))))*\)"
    r"""|if torch\.__version__\.split\("\+"\)\[0\] == "[\w.]+":"""
)
"""Lines that name only torch. These are screened on the repro, and any other was tried only on the user's script."""
_ARGUMENT = re.compile(r'torch\.(compile|export\.export)\(\.\.\., \w+=("\w+"|[\w.]+)\)(  # with torch\.[\w. ]+)?')
_OF_ONE_SCRIPT = ("cure", "library", "faults", "failing_in_eager")


def is_a_setting(workaround: Workaround) -> bool:
    return all(_SETTING.fullmatch(line.strip()) for line in workaround.change.strip().split("\n"))


def for_any_script(report: Report) -> Report:
    """Without its patch, its further faults, and each workaround that edits the source."""
    own = (item for item in report.workarounds if item.fault == 1)
    workarounds = [item for item in own if is_a_setting(item) or _ARGUMENT.fullmatch(item.change.strip())]
    cause = report.cause if report.cause and report.cause.package == "torch" else None
    unset = {name: Report.model_fields[name].default for name in _OF_ONE_SCRIPT}
    return report.model_copy(update={**unset, "workarounds": workarounds, "cause": cause})
