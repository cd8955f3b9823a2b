"""The sentences of a cure: the comment in its patch, and how it was checked."""

from torchrepro_minify.contract.report import Report
from torchrepro_minify.draft.text import plural
from torchrepro_minify.pipeline.cure.trial import Trial
from torchrepro_minify.remedies.remedy import Remedy

_FAULTS = {
    "hang": "a hang",
    "memory": "excessive use of memory",
    "recompile": "repeated recompilation",
    "slow": "a slow compiled call",
}
_ASPECTS = {"gradient": "a wrong gradient", "dtype": "a wrong dtype", "shape": "a wrong shape", "error": "a lost error"}


def _named(report: Report) -> str:
    if report.verdict == "crash" and report.error:
        return f"a crash ({report.error.type})"
    aspect = report.accuracy.aspect if report.accuracy else ""
    return _FAULTS.get(report.verdict) or _ASPECTS.get(aspect, "a wrong result")


def comment(remedy: Remedy, report: Report, torch: str) -> str:
    where = f"in torch {torch.partition('+')[0]}"
    if remedy.is_private:
        when = "On another torch this does nothing, so take it out when you upgrade."
    elif report.blame in ("usage", "limitation"):
        when = "That is no bug of torch's, so keep this for as long as the code is compiled."
    else:
        when = "Take it out once your torch has the fix."
    return f"Works around {_named(report)} {where}. {remedy.placeless} {when}"


def how_checked(trial: Trial) -> str:
    compiled, checked = trial.runs.compiled, trial.checked
    reach = "to its end" if compiled.ending == "exit" else f"for its first {plural(compiled.calls, 'call')}"
    compared = f", with {checked.compared} of {plural(checked.calls, 'call')} compared to eager" if checked else ""
    sentences = [
        f"The patched script ran {reach} on the compile cache that the fault left{compared}.",
        "No fault showed, and in eager it computes what it did before.",
        *(f"That leaves out {item.what}: {item.why}." for item in trial.unchecked[:1]),
    ]
    return " ".join(sentences)
