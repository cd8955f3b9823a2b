"""What was expected and what happened, for each symptom, as Markdown."""

from torchrepro_minify.contract.report import Accuracy, Error, Hang, Report
from torchrepro_minify.draft.markdown import code, prose, table
from torchrepro_minify.draft.text import gibibytes, plural
from torchrepro_minify.draft.title import error_name

_EXPECTED = {
    "crash": "The compiled call runs, as the eager one does.",
    "accuracy": "The compiled call gives what eager gives, up to rounding.",
    "hang": "The compiled call finishes, as the eager one does.",
    "memory": "The compiled call needs about as much memory as eager.",
    "recompile": "The function compiles once or twice, and is then reused.",
    "slow": "After warm-up, the compiled call is no slower than eager.",
}
_CHANNELS = {
    "value": "The output differs",
    "dtype": "The output's dtype differs",
    "shape": "The output's shape differs",
    "gradient": "A gradient differs",
    "mutation": "An input that is updated in place differs",
    "state": "The Python state after the call differs",
}


def expected_and_actual(report: Report) -> list[str]:
    if report.verdict not in _EXPECTED:
        return []
    actual, *evidence = _actual(report)
    return [f"**Expected:** {_EXPECTED[report.verdict]}", f"**Actual:** {actual}", *evidence]


def _actual(report: Report) -> list[str]:
    if report.verdict == "crash" and report.error:
        return [_crash(report.error)]
    if report.verdict == "accuracy" and report.accuracy:
        return [_mismatch(report.accuracy)]
    if report.verdict == "hang" and report.hang:
        return _hang(report.hang)
    if report.verdict == "memory" and report.memory:
        compiled, eager = gibibytes(report.memory.compiled_bytes), gibibytes(report.memory.eager_bytes)
        return [f"It peaks at {compiled}, and eager at {eager}."]
    if report.verdict == "recompile" and (found := report.recompile):
        limit = ", and hits the recompile limit" if found.hit_limit else ""
        return [
            f"It compiles {plural(found.count, 'time')} ({found.seconds:.1f} s in all){limit}. "
            f"The guard that fails is {code(found.guard)}."
        ]
    pairs = [(t.compiled_ms, t.eager_ms) for t in report.timings if t.compiled_ms and t.eager_ms]
    if report.verdict == "slow" and pairs:
        slow, fast = max(pairs, key=lambda pair: pair[0] / pair[1])
        return [f"It takes {slow:,.2f} ms per call, and eager {fast:,.2f} ms: {slow / fast:.1f} times as long."]
    return [prose(report.summary)]


def _crash(error: Error) -> str:
    where = " in the backward pass" if error.phase == "backward" else ""
    if error.signal is not None:
        return f"The process dies{where} by signal {error.signal} ({error_name(error).lower()})."
    message = error.message.strip().partition("\n")[0]
    return f"It raises {code(f'{error.type}: {message}' if message else error.type)}{where}."


def _mismatch(accuracy: Accuracy) -> str:
    sentence = f"{_CHANNELS[accuracy.channel]} from eager's: {prose(accuracy.detail.rstrip('.'))}."
    if accuracy.error is None or not accuracy.noise:
        return sentence
    return f"{sentence} The error is {accuracy.error:.3g}, where rounding explains about {accuracy.noise:.3g}."


def _hang(hang: Hang) -> list[str]:
    what = "Compilation" if hang.kind == "compilation" else "The compiled code"
    sentence = f"{what} does not finish" + (f"; it is stuck in {code(hang.stuck_in)}." if hang.stuck_in else ".")
    if not hang.growth:
        return [sentence]
    rows = [(str(point.size), f"{point.seconds:.1f}") for point in hang.growth[:12]]
    return [sentence, table([prose(hang.grows_with or "size", 80), "seconds"], rows)]
