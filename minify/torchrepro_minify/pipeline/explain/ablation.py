"""The table that PyTorch's maintainers ask for, and the guilty subsystem by torch's own bisector."""

from typing import Any

from torchrepro_minify.contract.report import Ablation, Bisection
from torchrepro_minify.pipeline.subject import Subject
from torchrepro_minify.pipeline.verify import placeless
from torchrepro_minify.symptoms.crash.signature import headline
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Bisected, Fatal

_BISECT_SECONDS = 300
_LONGEST_ERROR = 300
_RESULTS = {"fails": "fails", "passes": "passes", "differs": "fails in another way", "unknown": "gives no answer"}


def ablate(subject: Subject) -> dict[str, Any]:
    rows = []
    for setting, value, text, plan in subject.frontend.ablations(subject.outcome.text):
        result = subject.result(plan, text) if plan else "fails"
        fatal = subject.run_once(plan, text).first(Fatal) if plan and result == "differs" else None
        error = placeless(f"{fatal.error.type}: {headline(fatal.error.message)}".partition("\n")[0]) if fatal else ""
        rows.append(Ablation(setting=setting, value=value, result=result, error=error[:_LONGEST_ERROR]))
        subject.say(f"With {setting} {value}, the repro {_RESULTS[rows[-1].result]}.")
    return {"ablation": rows}


def bisect(subject: Subject) -> dict[str, Any]:
    """The bisector needs a few dozen runs that plainly pass or fail, so it is for quick and certain faults."""
    if subject.failure.torch_settings() is None or subject.report.stage is None or subject.frontend.has_steps:
        return {}
    subject.say("Asking torch's bisector for the guilty subsystem.")
    found = subject.run(Plan(task="bisect"), _BISECT_SECONDS).first(Bisected)
    return {"bisection": Bisection.model_validate(found, from_attributes=True)} if found else {}
