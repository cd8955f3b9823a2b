"""Reads the files that torch's minifier writes."""

import ast
import re
import runpy
from pathlib import Path

import torch

from ...wire.plan import Plan
from ..internals.tools import InputReader, stop_dumping
from ..launch.attach import attach


def replay_dump(plan: Plan) -> None:
    """Compile or export the dump's module once, so that the recorder captures its graph."""
    attach(plan)
    names = runpy.run_path(plan.entry)
    if program := names.get("exported_program"):
        torch.export.export(program.module(), *program.example_inputs).module()
        return
    saved = re.search(r"save_dir=('.*?'|None)", Path(plan.entry).read_text())
    reader = InputReader(save_dir=ast.literal_eval(saved[1]) if saved else None)
    names["load_args"](reader)
    stop_dumping()
    torch.compile(names["mod"], backend="eager", fullgraph=True)(*reader.args)
