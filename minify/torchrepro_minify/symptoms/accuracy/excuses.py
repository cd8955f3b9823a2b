"""The innocent reasons for compiled and eager numbers to differ."""

from torchrepro_minify.contract.report import Difference
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.wire.records import Compared, Noted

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


def innocent_differences(shadow: Run) -> list[Difference]:
    causes = {excuse for record in shadow.all(Compared) for excuse in record.excuses}
    causes |= {record.subject for record in shadow.all(Noted)} & ({"random", "half"} if causes else {"random"})
    if "precision" in causes and "half" not in causes:
        causes.add("conditioning")
    return [difference for name, difference in _DIFFERENCES.items() if name in causes]
