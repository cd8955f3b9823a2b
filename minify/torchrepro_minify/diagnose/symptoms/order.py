"""The symptoms, in the order in which their verdicts win."""

from collections.abc import Callable

from torchrepro_minify.diagnose.finding import Finding
from torchrepro_minify.diagnose.symptoms import accuracy, crash, hang, memory, recompile, slow
from torchrepro_minify.observe.runs import Runs

SYMPTOMS: dict[str, Callable[[Runs], Finding | None]] = {
    "crash": crash.examine,
    "hang": hang.examine,
    "memory": memory.examine,
    "accuracy": accuracy.examine,
    "recompile": recompile.examine,
    "slow": slow.examine,
}
