"""The table that PyTorch's maintainers ask for, and the guilty subsystem by torch's own bisector."""

import re
from typing import Any

from torchrepro_minify.contract.report import Ablation, Bisection
from torchrepro_minify.pipeline.explain.subject import Subject
from torchrepro_minify.wire.plan import Plan

_SETTINGS: dict[Any, tuple[Any, ...]] = {
    "backend": ("eager", "aot_eager", "aot_eager_decomp_partition", "inductor"),
    "mode": ("default", "reduce-overhead", "max-autotune"),
    "dynamic": (None, True, False),
}
_NAMED = r"\b(backend|mode|options|dynamic)="
_BISECT_SECONDS = 300


def ablate(subject: Subject) -> dict[str, Any]:
    rows = []
    for setting, values in _SETTINGS.items():
        for value in values:
            overrides = {setting: value} | ({"backend": "inductor"} if setting == "mode" else {})
            is_the_repro = value in ("inductor", "default", None) and not re.search(_NAMED, subject.outcome.text)
            result = "fails" if is_the_repro else subject.result(Plan(overrides=overrides))
            rows.append(Ablation(setting=setting, value=str(value), result=result))
    return {"ablation": rows}


def bisect(subject: Subject) -> dict[str, Any]:
    """The bisector needs a few dozen runs that plainly pass or fail, so it is for quick and certain faults."""
    if subject.report.verdict not in ("crash", "accuracy") or subject.report.stage is None:
        return {}
    found = subject.run(Plan(task="bisect"), _BISECT_SECONDS).result
    return {"bisection": Bisection.model_validate(found)} if found else {}
