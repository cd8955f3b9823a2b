"""For each kind of failure: run a candidate's text, and say whether it has the same one."""

from collections.abc import Callable
from dataclasses import replace

from torchrepro_minify.diagnose.digests import first_divergences, repeatable
from torchrepro_minify.diagnose.finding import Failure, Kind
from torchrepro_minify.diagnose.identity import signature_of
from torchrepro_minify.diagnose.symptoms import crash, hang, memory, recompile, slow
from torchrepro_minify.probe.plan import Plan
from torchrepro_minify.reduce.prober import Evidence, Prober
from torchrepro_minify.runtime.interpreter import REPRO_NAME

_HEAP_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS")
_DRIFT = 1e-4
_MARGIN = 1.25
"""Measured failures are held to more than the repro asserts, so that it fails on every run."""


def _crashes(prober: Prober, failure: Failure, text: str) -> Evidence | None:
    if not prober.eager(text).passed:
        return None
    plan = Plan(mode="compiled", stop_before_build=failure.before_build)
    assert failure.signature
    for attempt in range(2 if failure.signature.type in _HEAP_SIGNALS else 1):  # A damaged heap may go unnoticed.
        run = prober.compiled(text, plan, again=attempt > 0)
        if (died := crash.fatal_signal(run)) and crash.signal_signature(died[1]) == failure.signature:
            return Evidence(run.ops)
    # The error must end the candidate, or the repro would exit 0.
    if (fatal := run.first("fatal")) and signature_of(error := fatal["error"]) == failure.signature:
        frames = error["user_stack"] or error["blamed"]
        return Evidence(run.ops, lines=tuple(frame[1] for frame in frames if frame[0].endswith(REPRO_NAME)))
    return None


def _diverges(prober: Prober, failure: Failure, text: str) -> Evidence | None:
    plan = Plan(mode="eager", digests=True)
    if not (eager := prober.eager(text, plan)).passed or not eager.first("call"):
        return None
    run = prober.compiled(text, Plan(mode="compiled", digests=True))
    if any(graph["asks_whether_compiling"] for graph in run.all("graph")) or run.first("error"):
        return None
    found = [item for item in first_divergences(eager, run) if item.channel == failure.channel]
    found = found and repeatable(found, prober.eager(text, replace(plan, other_garbage=True)), run)
    return Evidence(run.ops, divergence=found[0]) if found else None


def _mismatches(prober: Prober, failure: Failure, text: str) -> Evidence | None:
    """The shadow run applies the noise test, and the digests then say what the repro's check must look at."""
    if not (eager := prober.eager(text, Plan(mode="eager", digests=True))).passed or not eager.first("call"):
        return None
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(prober.interpreter.work / f"shared-{hash(text)}")}
    shadow = prober.compiled(text, Plan(mode="shadow", env=cache))
    mismatches = [record["mismatch"] for record in shadow.all("mismatch")]
    if not any(item["channel"] == failure.channel and not item["may_be_random"] for item in mismatches):
        return None
    run = prober.compiled(text, Plan(mode="compiled", digests=True, env=cache))
    found = [item for item in first_divergences(eager, run, _DRIFT) if item.is_tensor]
    return Evidence(run.ops, divergence=found[0]) if found else None


def _recompiles(prober: Prober, failure: Failure, text: str) -> Evidence | None:
    if not prober.eager(text).passed:
        return None
    run = prober.compiled(text, Plan(mode="compiled"))
    storm = recompile.find_storm(run.lead, int(failure.limit))
    is_same = storm is not None and storm.kind == failure.guard and len(storm.frames) > failure.limit
    return Evidence(run.ops) if is_same and not run.failed else None


def _hangs(prober: Prober, failure: Failure, text: str) -> Evidence | None:
    if not (eager := prober.eager(text)).passed or eager.seconds > max(1, failure.limit / 3):
        return None
    run = prober.compiled(text, Plan(mode="compiled"), patience=2 * failure.limit)
    is_same = run.ending == "hang" and hang.is_same_place(failure.stuck_in, hang.stuck_in(run.lead))
    return Evidence(run.ops) if is_same else None


def _is_slow(prober: Prober, failure: Failure, text: str) -> Evidence | None:
    run = prober.compiled(text, Plan(task="measure", mode="compiled"))
    found = run.result
    return (
        Evidence(run.ops)
        if found and run.ops and slow.is_slow(found["eager"], found["compiled"], failure.limit)
        else None
    )


def _is_greedy(prober: Prober, failure: Failure, text: str) -> Evidence | None:
    run = prober.compiled(text, Plan(task="measure", mode="compiled"))
    if run.ending == "memory" and run.lead.position.phase in ("run", "backward"):
        return Evidence(run.ops)
    found = run.result
    return Evidence(run.ops) if found and memory.is_excessive(found["eager"], found["compiled"] / _MARGIN) else None


ORACLES: dict[Kind, Callable[[Prober, Failure, str], Evidence | None]] = {
    "crash": _crashes,
    "accuracy": _mismatches,
    "state": _diverges,
    "recompile": _recompiles,
    "hang": _hangs,
    "slow": _is_slow,
    "memory": _is_greedy,
}
