"""A capture: a fault observed on the user's machine, packed so that a worker with only torch can reduce it.

The zip holds one JSON file and the raw bytes of tensors. Nothing in it runs code when it is read.
"""

import contextlib
import itertools
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.report import Report
from torchrepro_minify.intake import CAPTURE_MARK, Project
from torchrepro_minify.pipeline.capture_format import Manifest, StoredFinding
from torchrepro_minify.pipeline.case import Case, Opening
from torchrepro_minify.pipeline.sighted import sighted
from torchrepro_minify.runtime.cuda_mapping import on_the_cpu
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.places import Line
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.graphs import StoredGraph

FILE_NAME = "capture.zip"
_MAX_DATA_BYTES = 64 * 2**20
"""The smallest tensors go first. Those left out are replaced by random values in their range."""
_MEND = "Make it again with `torchrepro capture`, from the same release as this service."
_KEY = re.compile(r"[0-9a-f]{20}")


def _data_keys(finding: Finding) -> set[str]:
    return {value.data for graph in finding.graphs for call in graph.calls for value in call if value.data}


def _with_data(graph: StoredGraph, kept: list[str]) -> StoredGraph:
    calls = [[value if value.data in kept else replace(value, data=None) for value in call] for call in graph.calls]
    return replace(graph, calls=calls, faithful=graph.faithful and _with_data(graph.faithful, kept))


def relocated(finding: Finding, names: dict[str, str]) -> Finding:
    """With these names for its files, and without the lines of any other."""

    def lines(frames: Iterable[Line]) -> list[Line]:
        return [(names[file], line) for file, line in frames if file in names]

    def moved(graph: StoredGraph) -> StoredGraph:
        steps = [replace(step, origin=tuple(lines(step.origin))) for step in graph.steps]
        return replace(graph, steps=steps, faithful=graph.faithful and moved(graph.faithful))

    return replace(finding, graphs=list(map(moved, finding.graphs)), blamed=lines(finding.blamed))


def write(
    finding: Finding,
    openings: list[Opening],
    project: Project,
    interpreter: Interpreter,
    target: Path,
    origin: str = "",
) -> list[int]:
    """With the upload's own names in place of paths. Returns the sizes of the tensors that are in it."""
    sizes = {key: (interpreter.values / key).stat().st_size for key in _data_keys(finding)}
    order = sorted(sizes, key=sizes.__getitem__)
    totals = itertools.accumulate(sizes[key] for key in order)
    kept = [key for key, total in zip(order, totals, strict=True) if total <= _MAX_DATA_BYTES]
    lines = {step.origin[-1] for graph in finding.graphs for step in graph.steps if step.origin}
    names = {file: place.file for file, line in lines if (place := project.locate(Path(file), line))}
    shared = relocated(replace(finding, graphs=[_with_data(graph, kept) for graph in finding.graphs]), names)
    manifest = Manifest.model_validate({"finding": StoredFinding.of(shared), "openings": openings, "origin": origin})
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(CAPTURE_MARK, manifest.model_dump_json())
        for key in kept:
            archive.write(interpreter.values / key, f"values/{key}")
    return [sizes[key] for key in kept]


def pack(case: Case, project: Project, target: Path) -> Report:
    """Write the capture, if there is a fault, and say in the report's notes what it holds."""
    finding = case.finding
    if finding.failure is None:
        return finding.report
    case.interpreter.progress.begin("capture")
    if later := case.with_later_inputs():
        finding = replace(finding, graphs=later.graphs + finding.graphs)
    openings = list(case.openings())
    sizes = write(finding, openings, project, case.interpreter, target)
    ops = sum(step.counts for graph in finding.graphs for step in graph.steps)
    held = []
    if finding.graphs:
        tensors = f"{len(sizes)} of your tensors ({sum(sizes) / 2**20:.1f} MiB)"
        held.append(f"{len(finding.graphs)} graph(s) with {ops} ops, and {tensors}")
    if openings:
        held.append(f"{len(openings)} piece(s) of the Python that ran")
    note = f"Packed: {'; '.join([*held, 'the verdict, with its traceback'])}. Look before you share it: it is a zip."
    return finding.report.model_copy(update={"notes": [*finding.report.notes, note]})


@contextlib.contextmanager
def _refused_if_damaged() -> Iterator[None]:
    try:
        yield
    except (ValidationError, KeyError, TypeError) as error:
        raise BadInputError("This capture is damaged, or of a newer format.", _MEND) from error


def manifest_in(folder: Path) -> Manifest:
    with _refused_if_damaged():
        return Manifest.model_validate_json((folder / CAPTURE_MARK).read_bytes())


def _on_the_cpu(finding: Finding, openings: list[Opening]) -> tuple[Finding, list[Opening]]:
    def graph(own: StoredGraph) -> StoredGraph:
        calls = [[replace(value, device="cpu") for value in call] for call in own.calls]
        steps = [replace(s, code=on_the_cpu(s.code), contexts=tuple(map(on_the_cpu, s.contexts))) for s in own.steps]
        contexts = list(map(on_the_cpu, own.contexts))
        return replace(own, calls=calls, steps=steps, contexts=contexts, faithful=own.faithful and graph(own.faithful))

    assert finding.report.environment
    where = finding.report.environment.model_copy(update={"device": "cpu", "mapped_from_cuda": True})
    notes = [*finding.report.notes, "The capture is from a GPU, and was mapped to the CPU, which compiles differently."]
    mapped = replace(finding, graphs=list(map(graph, finding.graphs))).saying(environment=where, notes=notes)
    return mapped, [replace(opening, text=on_the_cpu(opening.text)) for opening in openings]


def unpack(folder: Path, interpreter: Interpreter) -> tuple[Finding, list[Opening]]:
    manifest = manifest_in(folder)
    with _refused_if_damaged():
        finding = manifest.finding.finding()
    for key in _data_keys(finding):
        if not _KEY.fullmatch(key) or not (folder / "values" / key).is_file():
            raise BadInputError("This capture lacks one of its tensors.", _MEND)
        shutil.move(folder / "values" / key, interpreter.values / key)
    openings = [Opening(stored.text, stored.origin, stored.borrowed) for stored in manifest.openings]
    if manifest.sighting:
        finding, openings = sighted(finding, manifest.sighting)
    is_from_a_gpu = (where := finding.report.environment) is not None and where.device == "cuda"
    return _on_the_cpu(finding, openings) if is_from_a_gpu and not interpreter.facts.cuda else (finding, openings)
