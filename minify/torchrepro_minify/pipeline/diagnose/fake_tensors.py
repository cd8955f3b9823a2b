"""Traces a CUDA script as it is, on tensors with a device and no values. Mapped, it may take other branches.

Only a CUDA build of torch can make such tensors, and without a GPU they get no further than Dynamo.
"""

import ast
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.judge.errors import kinds_in
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.run import Run
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.symptoms.crash import examination
from torchrepro_minify.symptoms.crash.failure import Crash
from torchrepro_minify.symptoms.crash.signature import signature_of
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.records import Raised

_STAND_INS = (
    "import torch",
    "fakes = torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)",
    "fakes.dispatch = lambda op, *rest, real=fakes.dispatch: "
    "1 if op is torch.ops.aten._local_scalar_dense.default else real(op, *rest)",
    "torch.utils.swap_tensors = lambda a, b: (torch._C._swap_tensor_impl(a, b), vars(a).update(vars(b)))",
    "torch.Tensor.backward = lambda *_, **__: None",
    "torch._TorchCompileInductorWrapper.__call__ = lambda _, graph, *inputs, **options: graph.forward",
    "fakes.__enter__()",
)
"""`item()` gives 1, `Module.to` swaps tensors that the mode refers to, and autograd's engine would start CUDA."""
NOTE = "There is no GPU here, so the CUDA script was traced with fake tensors. Mapped to the CPU, it does not fail so."


class _Valueless(Runs):
    @cached_property
    def eager(self) -> Run:
        return self.again("eager", digests=False)


def _faked(text: str) -> str:
    """Before the first import, and on its line."""
    imports = (node for node in parse(text).body if isinstance(node, ast.Import | ast.ImportFrom))
    first = next((node for node in imports if getattr(node, "module", "") != "__future__"), None)
    lines = text.split("\n")
    if first and first.col_offset == 0:
        lines[first.lineno - 1] = "; ".join([*_STAND_INS, lines[first.lineno - 1]])
    return "\n".join(lines)


def _with_fakes(texts: Mapping[Path, str], entry: Path) -> dict[Path, str]:
    return {**texts, entry: _faked(texts[entry])}


def _needs_cuda_tensors_alone(finding: Finding, observer: Observer, entry: Path) -> bool:
    """What fails on fake CPU tensors too is the stand-ins' doing, since real ones passed."""
    crash, error = finding.failure, finding.report.error
    if not (isinstance(crash, Crash) and crash.stage == "dynamo" and error) or "no gpu" in kinds_in(error.traceback):
        return False
    with observer.project.edited({entry: _faked(observer.project.text(entry))}):
        control = _Valueless(observer, patient=False).compiled
    return control.calls >= finding.call and crash.signature not in [signature_of(r.error) for r in control.all(Raised)]


def tracing_fault(observer: Observer) -> tuple[Runs, Finding] | None:
    """With a fault, the project is left as the script that has it."""
    entry, original = observer.project.root / observer.project.entry, observer.unmapped
    if entry not in original or not observer.interpreter.facts.has_cuda_build or observer.interprets_kernels:
        return None
    observer.progress.log("Tracing it as it is, with fake CUDA tensors.")
    logs, runs = dict(observer.logs), _Valueless(observer, patient=False)
    with observer.project.edited(_with_fakes(original, entry)):
        finding = examination.examine(runs)
    own_logs = dict(observer.logs)
    is_fault = isinstance(finding, Finding) and _needs_cuda_tensors_alone(finding, observer, entry)
    observer.logs.update(own_logs if is_fault else logs)
    if not (is_fault and isinstance(finding, Finding)):
        return None
    observer.project.edits.update(_with_fakes(original, entry))
    return runs, replace(finding, calls=[], graphs=[])
