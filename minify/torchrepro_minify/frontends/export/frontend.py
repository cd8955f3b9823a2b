"""What export says of itself. Nothing switches it off, so a repro runs its module first and says that it did."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.program import Program
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.candidates.sketch import Sketch
from torchrepro_minify.candidates.source.script import Script
from torchrepro_minify.contract.report import Report
from torchrepro_minify.frontends.export import remedies
from torchrepro_minify.frontends.export.graphs import ExportedGraph
from torchrepro_minify.frontends.export.reading import failed_step, in_exports_terms
from torchrepro_minify.frontends.export.scripts import STAGES, ExportedScript, stopped_at, with_export_argument
from torchrepro_minify.frontends.frontend import Frontend, Variant, Words
from torchrepro_minify.remedies import rewrites
from torchrepro_minify.remedies.remedy import Clues, Remedy
from torchrepro_minify.runtime.observer import Observer
from torchrepro_minify.runtime.places import innermost, spoken
from torchrepro_minify.runtime.run import Process
from torchrepro_minify.runtime.runs import Runs
from torchrepro_minify.runtime.watch import Limits
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Drafted

_SAYS_SO = re.compile(r"""(?m)^(\s*)print\(["']eager works["'], flush=True\)$""")
_MAX_OBSTACLES = 12


class Export(Frontend):
    control = Plan(mode="eager")
    control_words = "its module does not run in eager there"
    earlier_stages = dict.fromkeys(STAGES[:-1], Plan())
    can_lift = promises_speed = keeps_python = False
    has_steps = True
    words = Words("the exported program", "the script with its exported program", "With the exported program", False)

    def graph_sketch(self, program: Program, store: DataStore, final: bool) -> Sketch:
        return ExportedGraph(program, store, final)

    def source_sketch(self, script: Script) -> Sketch:
        return ExportedScript(script)

    def may_have_written(self, text: str) -> bool:
        return bool(_SAYS_SO.search(text))

    def control_text(self, text: str) -> str:
        stopped, count = _SAYS_SO.subn(r"\1raise SystemExit", text)
        return f"{stopped}\nraise SystemExit(1)" if count else "raise SystemExit(1)"

    def raiser(self, process: Process, call: int) -> str:
        return f"`{step}`" if (step := failed_step(process, call)) else self.words.code

    def interpreted(self, report: Report, runs: Runs, call: int) -> Report:
        return in_exports_terms(report, runs, call)

    def obstacles(self, observer: Observer, report: Report, seconds: float) -> tuple[str, dict[str, str]] | None:
        """Export stops at the first guard or missing kernel, and people mend a dozen of them one run at a time."""
        if report.verdict != "crash" or report.stage != "export" or report.blame == "torch":
            return None
        if (found := observer.run("plain", Limits(seconds), task="draft").first(Drafted)) is None:
            return None
        named = dict.fromkeys(f"{item.name}{spoken(innermost(observer.project, [item]))}" for item in found.obstacles)
        note = f"`torch.export.draft_export` gets to the end, and meets: {'; '.join(list(named)[:_MAX_OBSTACLES])}."
        return note, {"draft_export.log": found.text}

    def last_stage(self, setup: Setup) -> str:
        return next((stage for stage in reversed(STAGES) if stage in dict(setup.arguments)), "export")

    def evident_stage(self, has_graph: bool, frames: Sequence[str]) -> str | None:
        return "aoti" if any(name.startswith("_inductor/") for name in frames) else None

    def stage_fields(self, stage: str | None) -> dict[str, Any]:
        return {"stage": stage, "frontend": "aoti" if stage == "aoti" else "export"}

    def backend_to_warm(self, stage: str | None) -> str:
        return "inductor" if stage == "aoti" else "aot_eager"

    def program_at(self, program: Program, stage: str | None) -> Program:
        later = (*STAGES[STAGES.index(stage) + 1 :], "inductor_configs") if stage in self.earlier_stages else ()
        arguments = tuple(item for item in program.setup.arguments if item[0] not in later)
        return replace(program, setup=replace(program.setup, arguments=arguments))

    def script_at(self, script: Script, stage: str | None) -> Script:
        return stopped_at(script, stage) if stage else script

    def ablations(self, text: str) -> Iterator[Variant]:
        earlier = {stopped_at(Script(text), name).text: name for name in reversed(STAGES)}
        for own, name in reversed(earlier.items()):
            yield Variant("backend", name, own, None if own == text else Plan())
        for strict in (False, True):
            mode = "strict" if strict else "non-strict"
            yield Variant("mode", mode, with_export_argument(text, "strict", strict), Plan())
        for name, shapes in (("False", None), ("True", "auto")):
            yield Variant("dynamic", name, text, Plan(export_overrides={"dynamic_shapes": shapes}))

    def switched_stage(self, stage: str | None) -> str | None:
        return "inductor" if stage == "aoti" else None

    def asked_for(self, clues: Clues) -> Iterator[Remedy]:
        yield from remedies.separate_examples(clues)
        yield from rewrites.checks(clues) if clues.report.error else ()

    def wider_remedies(self, clues: Clues) -> list[Iterable[Remedy]]:
        return [remedies.other_arguments(clues), rewrites.opaque_copies(clues) if clues.stage == "aoti" else ()]

    def minifier_variables(self, stage: str | None, after: str, level: int) -> dict[str, str] | None:
        return (
            None if stage in self.earlier_stages else {"DUMP_AOTI_MINIFIER": "1", "AOTINDUCTOR_REPRO_LEVEL": str(level)}
        )
