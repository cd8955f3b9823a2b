"""What was expected of the repro and what it did, for each symptom, as Markdown."""

from torchrepro_minify.contract.report import Error, Report
from torchrepro_minify.draft import observed
from torchrepro_minify.draft.markdown import block, code, prose
from torchrepro_minify.draft.title import TOOLS, error_name

_FAULT_AND_EXPECTED = {
    "crash": ("works in eager, and fails", "The {0} runs, as the {1} does."),
    "accuracy": ("gives another result than in eager", "The {0} gives what eager gives, up to rounding."),
    "hang": ("finishes in eager, and hangs", "The {0} finishes, as the {1} does."),
    "memory": ("needs far more memory than in eager", "The {0} needs about as much memory as eager."),
    "recompile": ("is compiled again and again", "The function compiles once or twice, and is then reused."),
    "slow": ("is slower than in eager", "After warm-up, the {0} is no slower than eager."),
}
_STAGES = {
    "dynamo": "Dynamo",
    "aot_autograd": "AOTAutograd",
    "inductor": "Inductor",
    "export": "`torch.export.export`",
    "decompose": "`run_decompositions`",
    "serialize": "`save` and `load`",
    "aoti": "AOTInductor",
}
_ASPECTS = {
    None: "The result differs",
    "value": "The output differs",
    "dtype": "The output's dtype differs",
    "shape": "The output's shape differs",
    "gradient": "A gradient differs",
    "mutation": "An input that is updated in place differs",
    "aliasing": "Which tensors share memory differs",
    "type": "The output's type differs",
    "state": "The state after the call differs",
    "error": "Whether it raises differs",
}
_FAR_BEYOND_NOISE = 30


def introduction(report: Report) -> list[str]:
    """In place of the report's summary, which names the user's files and functions."""
    if report.verdict not in _FAULT_AND_EXPECTED:
        return []
    stage = f" The first stage that shows it is {_STAGES[report.stage]}." if report.stage else ""
    return [f"This script {_FAULT_AND_EXPECTED[report.verdict][0]} under `{TOOLS[report.frontend]}`.{stage}"]


def expected_and_actual(report: Report) -> list[str]:
    if report.verdict not in _FAULT_AND_EXPECTED:
        return []
    sides = ("compiled call", "eager one") if report.frontend == "compile" else ("exported program", "module")
    expected = _FAULT_AND_EXPECTED[report.verdict][1].format(*sides)
    values = observed.printed_values(report) if report.verdict == "accuracy" else ""
    return [f"**Expected:** {expected}", f"**Actual:** {_actual(report)}", *([block(values)] if values else [])]


def _actual(report: Report) -> str:
    match report.verdict:
        case "crash":
            error = observed.own_error(report)
            return _crash(error) if error else "It fails."
        case "accuracy":
            return _mismatch(report)
        case "hang":
            return _hang(report)
        case "recompile":
            guard = observed.own_guard(report)
            return "It hits the recompile limit." + (f" The guard that fails is {code(guard)}." if guard else "")
        case "memory":
            return f"It needs far more.{_check(report)}"
    return f"It is slower.{_check(report)}"


def _crash(error: Error) -> str:
    where = " in the backward pass" if error.phase == "backward" else ""
    if error.signal is not None:
        return f"The process dies{where} by signal {error.signal} ({prose(error_name(error).lower())})."
    message = error.message.strip().partition("\n")[0]
    return f"It raises {code(f'{error.type}: {message}' if message else error.type)}{where}."


def _mismatch(report: Report) -> str:
    sentence = f"{_ASPECTS[observed.own_aspect(report)]} from eager's"
    own, check = report.repro and report.repro.accuracy, _check(report)
    if own and own.error is not None and own.error > _FAR_BEYOND_NOISE * own.noise > 0:
        sentence += ", by far more than rounding explains"
    if own and own.detail and not check and observed.has_only_printed_numbers(own.detail, report):
        sentence += f": {prose(own.detail.rstrip('.'))}"
    return f"{sentence}.{check}"


def _check(report: Report) -> str:
    lines = observed.failed_check(report)
    # Of assert_close's lines the first says only that it failed.
    quoted = ", ".join(code(line) for line in (lines[1:] or lines)[:2])
    return f" The script's check prints {quoted}." if quoted else ""


def _hang(report: Report) -> str:
    what = "The compiled code" if report.hang and report.hang.kind == "execution" else "Compilation"
    site = observed.own_hang_site(report)
    return f"{what} does not finish" + (f"; it is stuck in {code(site)}." if site else ".")
