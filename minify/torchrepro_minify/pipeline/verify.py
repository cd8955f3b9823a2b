"""Proof from fresh interpreters, for the very text that ships."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from torchrepro_minify.contract.report import Report, Result
from torchrepro_minify.diagnose.identity import words
from torchrepro_minify.draft.text import trim_log
from torchrepro_minify.search.prober import EAGER
from torchrepro_minify.runtime.interpreter import REPRO_NAME, Interpreter
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.watch import Limits

_GRACE_SECONDS = 90
"""How long after the budget verification may still run. The service kills a job 120 s after it."""
_VARYING_RUNS = 3
_LOG_CHARACTERS, _LOG_LINES = 30_000, 300
_OWN_CHECK = re.compile(rf'{REPRO_NAME}", line \d+, in <module>\n\s+(assert |torch\.testing\.assert_close\()')
_UNLOADED = re.compile(r"(?m)^AttributeError: module '(torch[\w.]*)' has no attribute '(\w+)'")


@dataclass(frozen=True)
class Proof:
    runs: int
    failures: int
    caveat: str | None
    log: str
    """What a failing run printed."""
    unloaded: str | None = None
    """A part of torch that the text names without importing it. The warm parent has it, so no probe could tell."""

    @property
    def verified(self) -> bool:
        return self.caveat is None


def _shows_fault(run: Run, report: Report) -> bool:
    output = run.output
    if error := report.error:
        if error.signal:
            return run.status == -error.signal
        printed = {word for line in output.splitlines() for word in words(line)} | set(re.findall(r"\w+", output))
        return error.type in output and set(words(error.message)) <= printed
    if report.verdict == "hang":
        return "Timeout (" in output
    if report.verdict == "recompile":
        return "FailOnRecompileLimitHit" in output
    raised_by_the_check = _OWN_CHECK.search(output) and not re.search(
        r"torch/_(inductor|dynamo|functorch)/", output.rpartition("Traceback")[2]
    )
    return bool(raised_by_the_check and re.search(r"(?m)^AssertionError", output))


def result_of(run: Run, report: Report) -> Result:
    """What a plain run of a repro shows, going by its exit status and its output alone."""
    if run.ending != "exit":
        return "fails" if run.ending == "memory" and report.verdict == "memory" else "unknown"
    if run.passed:
        return "passes"
    return "fails" if _shows_fault(run, report) else "differs"


def verify(interpreter: Interpreter, text: str, report: Report) -> Proof:
    def run(env: dict[str, str]) -> Run:
        return interpreter.run_plainly(text, Limits(max(1, interpreter.progress.left + _GRACE_SECONDS)), env)

    is_measured = report.verdict in ("slow", "memory")
    with ThreadPoolExecutor(1 if is_measured else 2) as pool:
        eager, first = pool.map(run, [EAGER, {}])
    runs = [first]
    may_vary = report.verdict == "slow" or (report.error and report.error.type in ("SIGSEGV", "SIGABRT", "SIGBUS"))
    while may_vary and eager.passed and len(runs) < _VARYING_RUNS and interpreter.progress.left > 0:
        runs.append(run({}))
    results = [result_of(item, report) for item in runs]
    failures = results.count("fails")
    caveat = None
    if not failures:
        outcome = {"passes": "passed", "differs": "failed in another way", "unknown": "did not end in time"}[results[0]]
        caveat = f"It showed the fault during the search, but {outcome} in a fresh interpreter."
    elif not eager.passed:
        caveat = "It fails in a fresh interpreter, but does not pass there with TORCHDYNAMO_DISABLE=1."
    log = trim_log(runs[results.index("fails")].output, _LOG_CHARACTERS, _LOG_LINES) if failures else ""
    log = re.sub(rf'"[^"\n]*/{REPRO_NAME}"', f'"{REPRO_NAME}"', log)
    unloaded = None if eager.passed else _UNLOADED.search(eager.output)
    return Proof(len(results), failures, caveat, log, ".".join(unloaded.groups()) if unloaded else None)
