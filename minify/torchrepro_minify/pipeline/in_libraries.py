"""The guilty line, where it is a library's and the user's own only leads to it."""

from collections.abc import Iterable
from pathlib import Path

from torchrepro_minify.contract.report import Blame, Cause
from torchrepro_minify.intake import Project
from torchrepro_minify.remedies.libraries import in_a_library
from torchrepro_minify.runtime.places import Line, is_pythons, torch_file


def below_the_users(stack: Iterable[Line], project: Project) -> list[Line]:
    """The frames that the user's innermost one calls, without torch's and Python's own."""
    frames = [frame for frame in stack if not torch_file(frame[0]) and not is_pythons(frame[0])]
    own = [place for place, (file, line) in enumerate(frames) if project.locate(Path(file), line)]
    return frames[own[-1] + 1 :] if own else frames


def library_line(stack: Iterable[Line], project: Project) -> Cause | None:
    for file, line in below_the_users(stack, project)[-1:]:
        if found := in_a_library(Path(file), line):
            evidence = "It is the innermost line outside torch on the way to the fault."
            return Cause(package=found.package, file=found.file, line=line, function=found.function, evidence=evidence)
    return None


def whose_it_is(library: Cause, blame: Blame | None) -> str:
    where = f"The guilty line is in {library.package}: `{library.function}`, at {library.file}, line {library.line}."
    if blame in ("limitation", "usage"):
        return f"{where} It does what torch says that it cannot compile, so it belongs in that library's tracker."
    return f"{where} That line works in eager, so the fault belongs in PyTorch's tracker."
