"""What the person who files a draft has to know first. None of it is pasted into the issue."""

from torchrepro_minify.contract.report import Report

TRACE_LOG = "torch_trace.log"
COLLECT_ENV = "python -m torch.utils.collect_env"
MAKE_TRACE = "TORCH_TRACE=trace python repro.py"

_NO_BUG = {
    "limitation": "**This is probably not a bug.** PyTorch says that it does not support what this code does. "
    "Try the patch first, and file it only as a feature request.",
    "usage": "**This is probably not a bug.** The script breaks one of PyTorch's rules. "
    "Mend the script first, and file it only if the error message misled you.",
}


def is_collect_env(versions: str) -> bool:
    """Until `collect_env` has run, the engine has only a few lines in the same form."""
    return "Versions of relevant libraries" in versions


def warnings(report: Report, versions: str) -> list[str]:
    found = [_NO_BUG[report.blame]] if report.blame in _NO_BUG else []
    if gaps := _gaps(report, versions):
        found.append(f"**This draft is not finished.** {' '.join(gaps)}")
    if report.repro and report.repro.is_private:
        found.append(
            "**The repro holds text or tensors from the original data, so it is left out.** "
            "Attach `repro.py` only if all of it may be public."
        )
    elif report.repro and report.repro.has_user_data:
        found.append("**The repro holds values from the original data.** Check that they may be public.")
    return found


def trace_request(has_trace: bool) -> str:
    if has_trace:
        return f"PyTorch asks for the TORCH_TRACE log: attach {TRACE_LOG}."
    return f"If PyTorch asks for a TORCH_TRACE log, this makes one: {MAKE_TRACE}"


def _gaps(report: Report, versions: str) -> list[str]:
    gaps = []
    if report.repro and not report.repro.verified:
        gaps.append("The repro is not verified: run it yourself.")
    if report.repro and report.repro.was_stopped_early:
        gaps.append("The search was stopped early, so a smaller repro may exist.")
    if not report.explained:
        gaps.append(
            "The job had not got to the end of its explanation." if report.ablation else "It has no ablation table."
        )
    if not is_collect_env(versions):
        gaps.append(f"Add the output of `{COLLECT_ENV}` under Versions.")
    return gaps
