"""A capture: a fault observed on the user's machine, packed so that a worker with only torch can reduce it.

The zip holds one JSON file and the raw bytes of tensors. Nothing in it runs code when it is read.
"""

import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.report import Report
from torchrepro_minify.intake import CAPTURE_MARK, Project
from torchrepro_minify.pipeline.capture_format import Manifest, StoredFinding
from torchrepro_minify.pipeline.case import Case, Opening
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.graphs import StoredGraph

_MAX_DATA_BYTES = 64 * 2**20
"""The smallest tensors go first. Those left out are replaced by random values in their range."""
_KEY = re.compile(r"[0-9a-f]{20}")


def _data_keys(finding: Finding) -> set[str]:
    return {value.data for graph in finding.graphs for call in graph.calls for value in call if value.data}


def _to_share(graph: StoredGraph, kept: list[str], places: dict[str, str]) -> StoredGraph:
    """With only the data that is packed, and the upload's own names in place of paths."""
    calls = [[value if value.data in kept else replace(value, data=None) for value in call] for call in graph.calls]
    steps = [
        replace(step, origin=tuple((places[file], line) for file, line in step.origin if file in places))
        for step in graph.steps
    ]
    return replace(graph, calls=calls, steps=steps, faithful=graph.faithful and _to_share(graph.faithful, kept, places))


def pack(case: Case, project: Project, target: Path) -> Report:
    """Write the capture, if there is a fault, and say in the report's notes what it holds."""
    finding, values = case.finding, case.interpreter.values
    if finding.failure is None:
        return finding.report
    case.interpreter.progress.begin("capture")
    if later := case.with_later_inputs():
        finding = replace(finding, graphs=later.graphs + finding.graphs)
    sizes = {key: (values / key).stat().st_size for key in _data_keys(finding)}
    kept, total = [], 0
    for key in sorted(sizes, key=sizes.__getitem__):
        if total + sizes[key] <= _MAX_DATA_BYTES:
            kept.append(key)
            total += sizes[key]
    openings = list(case.openings())
    lines = {step.origin[-1] for graph in finding.graphs for step in graph.steps if step.origin}
    places = {file: place.file for file, line in lines if (place := project.locate(Path(file), line))}
    blamed = [(places[file], line) for file, line in finding.blamed if file in places]
    shared = replace(finding, graphs=[_to_share(graph, kept, places) for graph in finding.graphs], blamed=blamed)
    manifest = Manifest.model_validate({"finding": StoredFinding.of(shared), "openings": openings})
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(CAPTURE_MARK, manifest.model_dump_json())
        for key in kept:
            archive.write(values / key, f"values/{key}")
    ops = sum(step.counts for graph in finding.graphs for step in graph.steps)
    held = []
    if finding.graphs:
        held.append(
            f"{len(finding.graphs)} graph(s) with {ops} ops, and {len(kept)} of your tensors ({total / 2**20:.1f} MiB)"
        )
    if openings:
        held.append(f"{len(openings)} piece(s) of the Python that ran")
    note = f"Packed: {'; '.join([*held, 'the verdict, with its traceback'])}. Look before you share it: it is a zip."
    return finding.report.model_copy(update={"notes": [*finding.report.notes, note]})


def unpack(folder: Path, interpreter: Interpreter) -> tuple[Finding, list[Opening]]:
    mend = "Make it again with `torchrepro capture`, from the same release as this service."
    try:
        manifest = Manifest.model_validate_json((folder / CAPTURE_MARK).read_bytes())
        finding = manifest.finding.finding()
    except (ValidationError, KeyError, TypeError) as error:
        raise BadInputError("This capture is damaged, or of a newer format.", mend) from error
    for key in _data_keys(finding):
        if not _KEY.fullmatch(key) or not (folder / "values" / key).is_file():
            raise BadInputError("This capture lacks one of its tensors.", mend)
        shutil.move(folder / "values" / key, interpreter.values / key)
    return finding, [Opening(stored.text, stored.origin) for stored in manifest.openings]
