"""The verdicts on a script in which no symptom shows: `not_compiled`, `healthy` and `inconclusive`."""

import ast
import re
from pathlib import Path

from torchrepro_minify.contract.report import Checked, GraphBreak, Location, Report, Unchecked
from torchrepro_minify.pipeline import shortfall
from torchrepro_minify.runtime.places import innermost, spoken
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.symptoms.symptom import Clear, NoTime
from torchrepro_minify.wire.records import Compilation, Exited, FirstCall, Frame, Paused, Requested, Stack

NoFinding = Clear | Unchecked

_MOST_BREAKS = 50
_OUT_OF_TIME = ("time", "settled")
"""A run that has settled is the last one only where the budget has no room for a longer one."""
_FOR_A_LATE_FAULT = (
    "For a fault that comes late, start the script from a checkpoint. For one that comes after hours, start your own "
    "command with `python -m torchrepro_watch --`."
)


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].removeprefix("Unsupported: ")[:300]


def _milliseconds_after(process: Process, graph: int) -> float | None:
    """The least of the warm calls, since other work on the machine only ever adds to a time."""
    return min((1e3 * own.seconds[graph] for own in process.all(Paused) if graph in own.seconds), default=None)


def graph_breaks(runs: Runs) -> list[GraphBreak]:
    """The most costly first. A line that breaks several graphs costs what the costliest of them does."""
    process, costs = runs.compiled.lead, dict[tuple[str, Location | None], float | None]()
    found = [(*record.broke, _milliseconds_after(process, record.graph)) for record in process.graphs if record.broke]
    found += [(record.gave_up, record.stack, None) for record in process.all(Compilation) if record.gave_up]
    for reason, stack, ms in sorted(found, key=lambda item: -(item[2] or 0)):
        costs.setdefault((_first_line(reason), innermost(runs.project, stack)), ms and round(ms, 3))
    return [GraphBreak(reason=reason, location=place, ms=ms) for (reason, place), ms in costs.items()][:_MOST_BREAKS]


def inconclusive(summary: str) -> Report:
    return Report(verdict="inconclusive", summary=summary)


def _leaves_early(runs: Runs, stack: Stack) -> bool:
    """`sys.exit(main())` is how many scripts end."""
    source = runs.project.sources.get(Path(stack[-1].file)) if stack else None
    return source is not None and any(node.lineno > stack[-1].line for node in source.tree.body)


def _uncalled(runs: Runs) -> tuple[str, Stack]:
    for path, source in runs.project.sources.items():
        text = source.text
        for node in ast.walk(source.tree):
            if isinstance(node, ast.FunctionDef) and "torch.compile" in ast.unparse(node):
                is_named = len(re.findall(rf"\b{re.escape(node.name)}\b", text)) > 1
                if not is_named:
                    return node.name, [Frame(str(path), node.lineno)]
    return "", []


def not_compiled(runs: Runs) -> Report:
    run = runs.compiled
    requests, function = run.all(Requested), run.first(FirstCall)
    gave_up = next((record for record in run.all(Compilation) if record.gave_up), None)
    stack = function.caller if function else requests[0].caller if requests else []
    exited = next((record.stack for record in run.all(Exited) if _leaves_early(runs, record.stack)), None)
    if exited and not function:
        stack, why = exited, "the script exits there, before its first compiled call"
    elif not requests and not function:
        name, stack = _uncalled(runs)
        why = f"`{name}`, which compiles, is never called" if name else "no call of torch.compile is reached"
        why = why if "torch.compile" in runs.observer.source_text else "it never calls torch.compile"
    elif (requests and all(record.disabled for record in requests)) or (function and function.off):
        why = "compilation is switched off, by `disable=True`, TORCHDYNAMO_DISABLE, `config.disable` or a stance"
    elif function is None:
        why = "it never calls what torch.compile returned; on a compiled module, only `forward` is compiled"
    elif function.transformed:
        why = (
            f"`{function.name}` is called inside a torch.func transform such as vmap or grad, where Dynamo gives up "
            "silently. Compile the outermost function instead"
        )
    elif gave_up:
        stack = gave_up.stack or [Frame(gave_up.file, gave_up.line)]
        why = f"Dynamo gave up on `{gave_up.function}` and ran it in eager ({_first_line(gave_up.gave_up or '')})"
    else:
        why = f"Dynamo found no tensor operation to compile in `{function.name}`"
    location = innermost(runs.project, stack)
    return Report(verdict="not_compiled", summary=f"Nothing was compiled{spoken(location)}: {why}.", location=location)


def without_a_result(runs: Runs) -> Report:
    """For a script that was cut short with no compiled call to judge by."""
    compiled = runs.compiled
    doing = {"script": "had not reached a compiled call", "compile": "was still compiling"}
    state = doing.get(compiled.lead.position.phase, "was in one long call")
    summary = f"After {compiled.seconds:.0f} s the script {state}, and was cut short."
    if compiled.ending in _OUT_OF_TIME:
        return _falling_short(runs, inconclusive(summary))
    mend = "Raise the option `patience`" if compiled.ending == "hang" else "Make it need less memory"
    return inconclusive(f"{summary} {mend}, or make the script get to the fault sooner.")


def _falling_short(runs: Runs, report: Report) -> Report:
    needed = shortfall.to_observe(runs)
    return report.model_copy(update={"summary": f"{report.summary} {shortfall.advice(needed)}", "shortfall": needed})


def _how_far(runs: Runs, checked: Checked) -> Unchecked:
    what = f"all after call {checked.calls or runs.compiled.calls}"
    if runs.compiled.ending in _OUT_OF_TIME:
        return NoTime(what=what, why=f"the budget of {runs.options.budget:g} s has no room for the whole script")
    return Unchecked(what=what, why="the script was stopped there")


def _only_in_the_compiled_run(runs: Runs) -> list[Unchecked]:
    what = f"hangs, memory and speed after call {runs.compiled.calls}"
    why = "only the run that compares results got further, and that one has eager's time and memory too"
    return [Unchecked(what=what, why=why)] if runs.furthest is not runs.compiled else []


def summed_up(runs: Runs, answers: list[NoFinding]) -> Report:
    """`healthy` if everything was seen and held, and else `inconclusive`."""
    clear = [answer for answer in answers if isinstance(answer, Clear)]
    fields = {name: value for answer in clear for name, value in answer.fields.items()}
    checked = fields.get("checked") or Checked(calls=runs.compiled.calls, compared=0, graphs=0, cut_short=False)
    doubts = [_how_far(runs, checked)] if runs.is_cut_short else []
    doubts += [answer for answer in answers if isinstance(answer, Unchecked)]
    unchecked = [*doubts, *_only_in_the_compiled_run(runs), *(item for answer in clear for item in answer.left_out)]
    fields["checked"] = checked.model_copy(update={"unchecked": unchecked, "cut_short": runs.is_cut_short})
    sentences = [answer.sentence for answer in clear if answer.sentence]
    if doubts:
        sentences.insert(
            0, f"No fault showed, but not all was checked. It leaves out {doubts[0].what}: {doubts[0].why}."
        )
    report = Report(verdict="inconclusive" if doubts else "healthy", summary=" ".join(sentences), **fields)
    if runs.compiled.ending in _OUT_OF_TIME:
        report = report.model_copy(update={"notes": [_FOR_A_LATE_FAULT]})
    return _falling_short(runs, report) if any(isinstance(doubt, NoTime) for doubt in doubts) else report
