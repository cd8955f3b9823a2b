"""A capture: a fault observed on the user's machine, packed so that a worker with only torch can reduce it.

The zip holds one JSON file and the raw bytes of tensors. Nothing in it runs code when it is read.
"""

import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.report import Report
from torchrepro_minify.diagnose.finding import Finding
from torchrepro_minify.intake import CAPTURE_MARK, Project
from torchrepro_minify.pipeline.routes.choice import Case, with_later_inputs
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.run import Record
from torchrepro_minify.pipeline.routes.openings import Opening

_MAX_DATA_BYTES = 64 * 2**20
"""The smallest tensors go first. Those left out are replaced by random values in their range."""
_KEY = re.compile(r"[0-9a-f]{20}")


class _Manifest(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: Literal[1] = 1
    finding: Finding
    openings: list[Opening]


def _inputs(finding: Finding) -> list[Record]:
    return [value for graph in finding.graphs for call in graph["calls"] for value in call if value.get("data")]


def pack(case: Case, project: Project, target: Path) -> Report:
    """Write the capture, if there is a fault, and say in the report's notes what it holds."""
    finding, values = case.finding, case.interpreter.values
    if finding.failure is None:
        return finding.report
    case.interpreter.progress.begin("capture")
    if later := with_later_inputs(finding, case.observer):
        finding = replace(finding, graphs=later.graphs + finding.graphs)
    sizes = {value["data"]: (values / value["data"]).stat().st_size for value in _inputs(finding)}
    kept, total = [], 0
    for key in sorted(sizes, key=sizes.__getitem__):
        if total + sizes[key] <= _MAX_DATA_BYTES:
            kept.append(key)
            total += sizes[key]
    for value in _inputs(finding):
        value["data"] = value["data"] if value["data"] in kept else None
    openings = list(case.openings())
    lines = {tuple(step["origin"][-1]) for graph in finding.graphs for step in graph["steps"] if step["origin"]}
    places = {file: place.file for file, line in lines if (place := project.locate(Path(file), line))}
    for step in (step for graph in finding.graphs for step in graph["steps"]):
        step["origin"] = [[places[file], line] for file, line in step["origin"] if file in places]
    blamed = [(places[file], line) for file, line in finding.blamed if file in places]
    manifest = _Manifest(finding=replace(finding, stack=[], blamed=blamed, rerun_at=None), openings=openings)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(CAPTURE_MARK, manifest.model_dump_json())
        for key in kept:
            archive.write(values / key, f"values/{key}")
    ops = sum(step["counts"] for graph in finding.graphs for step in graph["steps"])
    held = [f"{len(finding.graphs)} graph(s) with {ops} ops, and {len(kept)} of your tensors ({total / 2**20:.1f} MiB)"]
    held = held * bool(finding.graphs) + [f"{len(openings)} piece(s) of the Python that ran"] * bool(openings)
    note = f"Packed: {'; '.join([*held, 'the verdict, with its traceback'])}. Look before you share it: it is a zip."
    return finding.report.model_copy(update={"notes": [*finding.report.notes, note]})


def unpack(folder: Path, interpreter: Interpreter) -> tuple[Finding, list[Opening]]:
    mend = "Make it again with `torchrepro capture`, from the same release as this service."
    try:
        manifest = _Manifest.model_validate_json((folder / CAPTURE_MARK).read_bytes())
        keys = {value["data"] for value in _inputs(manifest.finding)}
    except (ValidationError, KeyError, TypeError) as error:
        raise BadInputError("This capture is damaged, or of a newer format.", mend) from error
    for key in keys:
        if not _KEY.fullmatch(str(key)) or not (folder / "values" / key).is_file():
            raise BadInputError("This capture lacks one of its tensors.", mend)
        shutil.move(folder / "values" / key, interpreter.values / key)
    return manifest.finding, manifest.openings
