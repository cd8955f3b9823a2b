"""The verdicts on a script in which no symptom shows: `not_compiled`, `healthy` and `inconclusive`."""

import re

from torchrepro_minify.contract.report import Difference, GraphBreak, Report
from torchrepro_minify.diagnose.digests import first_divergences
from torchrepro_minify.runtime.places import innermost, spoken
from torchrepro_minify.diagnose.symptoms.accuracy import checked
from torchrepro_minify.diagnose.timings import timings
from torchrepro_minify.runtime.runs import Runs

_DIFFERENCES = {
    "random": Difference(
        cause="Random streams: Inductor draws other random numbers than eager does, from the same distribution.",
        confirm="Set torch._inductor.config.fallback_random = True, and seed both runs.",
    ),
    "half": Difference(
        cause="Reduced precision: eager rounds each result to 16 bits, while fused kernels keep 32 between ops.",
        confirm="Set torch._inductor.config.emulate_precision_casts = True, or compare both with a float32 run.",
    ),
    "ties": Difference(
        cause="Ties: values lie within rounding of each other or of a boundary, so an index or a cast goes either way.",
        confirm="Compare the values that the indices pick, or the values before they are rounded.",
    ),
    "conditioning": Difference(
        cause="Ill-conditioning: a change in the last place of one result moves the answer as far as compiling does.",
        confirm="Compare both with a float64 run: eager is about as far from it.",
    ),
    "undefined": Difference(
        cause="Undefined elements: torch promises no value for unset memory, or for an index written twice.",
        confirm="Allocate with torch.zeros in place of torch.empty, and make the indices unique or accumulate.",
    ),
    "rounding": Difference(
        cause="Rounding: fused kernels round in another order, and training amplifies that from step to step.",
        confirm="Run eager twice, once with the inputs multiplied by 1 + 1e-7: the two drift apart in the same way.",
    ),
}


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].removeprefix("Unsupported: ")[:300]


def graph_breaks(runs: Runs) -> list[GraphBreak]:
    process = runs.compiled.lead
    found = [record["broke"] for record in process.graphs if record["broke"]]
    found += [(record["gave_up"], record["stack"]) for record in process.all("frame") if "gave_up" in record]
    breaks = (
        GraphBreak(reason=_first_line(reason), location=innermost(runs.project, stack)) for reason, stack in found
    )
    return list(dict.fromkeys(breaks))[:50]


def inconclusive(summary: str) -> Report:
    return Report(verdict="inconclusive", summary=summary)


def not_compiled(runs: Runs) -> Report:
    run = runs.compiled
    requests, function = run.all("requested"), run.first("function")
    gave_up = next((record for record in run.all("frame") if "gave_up" in record), None)
    stack = function["caller"] if function else requests[0]["caller"] if requests else []
    if not requests and not function:
        why = "it never calls torch.compile"
    elif (requests and all(record["disabled"] for record in requests)) or (function and function["off"]):
        why = "compilation is switched off, by `disable=True`, TORCHDYNAMO_DISABLE, `config.disable` or a stance"
    elif function is None:
        why = "it never calls what torch.compile returned; on a compiled module, only `forward` is compiled"
    elif function["transformed"]:
        why = (
            f"`{function['name']}` is called inside a torch.func transform such as vmap or grad, where Dynamo gives up "
            "silently. Compile the outermost function instead"
        )
    elif gave_up:
        stack = gave_up["stack"] or [(gave_up["file"], gave_up["line"])]
        why = f"Dynamo gave up on `{gave_up['function']}` and ran it in eager ({_first_line(gave_up['gave_up'])})"
    else:
        why = f"Dynamo found no tensor operation to compile in `{function['name']}`"
    location = innermost(runs.project, stack)
    return Report(verdict="not_compiled", summary=f"Nothing was compiled{spoken(location)}: {why}.", location=location)


def _differences(runs: Runs) -> list[Difference]:
    shadow = runs.shadow
    causes = {excuse for record in shadow.all("compared") for excuse in record["excuses"]}
    notes = {record["subject"] for record in shadow.all("note")}
    causes |= notes & ({"random", "half"} if causes else {"random"})
    if "precision" in causes and "half" not in causes:
        causes.add("conditioning")
    return [difference for name, difference in _DIFFERENCES.items() if name in causes]


def healthy(runs: Runs) -> Report:
    """Or `inconclusive`, where too little was checked to say so."""
    done = checked(runs).model_copy(update={"differences": _differences(runs)})
    unchecked = list(dict.fromkeys(record["reason"] for record in runs.shadow.all("unchecked")))
    if unchecked or not done.compared or (runs.shadow.failed and not runs.compiled.failed):
        why = unchecked[0] if unchecked else "the comparing run ended early; shadow.log has its output"
        summary = f"The script runs, but not every compiled graph could be compared with eager: {why}."
        return inconclusive(summary).model_copy(update={"checked": done, "timings": timings(runs)})
    asks = any(graph["asks_whether_compiling"] for graph in runs.shadow.all("graph"))
    if asks and (found := first_divergences(runs.eager, runs.shadow)):
        summary = (
            f"After call {found[0].call}, {found[0].detail}. The code asks whether it is being compiled, so that may "
            "be meant: take out the branches on is_compiling, and try again."
        )
        return inconclusive(summary).model_copy(update={"checked": done, "timings": timings(runs)})
    summary = f"Compiled agrees with eager, to within rounding, in the {done.compared} of {done.calls} calls compared"
    summary += "; the script was cut short there." if done.cut_short else "."
    if done.differences:
        causes = [re.split("[:,]", difference.cause)[0].lower() for difference in done.differences]
        summary += f" Numbers can still differ between the two, through {', '.join(causes)}."
    if slowest := max(timings(runs), key=lambda timing: timing.warm_up_seconds, default=None):
        summary += f" Warm-up took {slowest.warm_up_seconds:.1f} s"
        if slowest.compiled_ms is not None and slowest.eager_ms is not None:
            summary += (
                f"; after it a call takes {slowest.compiled_ms:.3g} ms, against {slowest.eager_ms:.3g} ms in eager"
            )
        summary += "."
    return Report(verdict="healthy", summary=summary, checked=done, timings=timings(runs))
