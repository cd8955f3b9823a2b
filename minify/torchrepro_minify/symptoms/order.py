"""The symptoms, in the order in which their verdicts win."""

from torchrepro_minify.contract.report import Report
from torchrepro_minify.symptoms import aftermath, backstop, hang, memory, recompile, slow
from torchrepro_minify.symptoms.accuracy import examination as accuracy
from torchrepro_minify.symptoms.crash import examination as crash
from torchrepro_minify.symptoms.failure import Failure

SYMPTOMS = tuple(module.SYMPTOM for module in (crash, hang, memory, accuracy, recompile, slow, aftermath, backstop))
FAILURES: dict[str, type[Failure]] = {kind.kind: kind for symptom in SYMPTOMS for kind in symptom.failures}


def recalled(report: Report) -> Failure | None:
    return next(filter(None, (symptom.recall(report) for symptom in SYMPTOMS)), None)
