"""A project with remedies in it. Each of its lines still knows where it stands in the upload."""

import ast
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from torchrepro_minify.candidates.text import formatted
from torchrepro_minify.intake import Project
from torchrepro_minify.intake.source import Source
from torchrepro_minify.remedies.code import Code, code_of, end_of, first_line, statements_around
from torchrepro_minify.remedies.remedy import Edit, Remedy
from torchrepro_minify.runtime.places import Line

_WIDTH = 88


def guarded(remedy: Remedy, torch: str) -> str:
    """Its header as it is pasted."""
    if not remedy.is_private:
        return remedy.header
    test = f'torch.__version__.split("+")[0] == "{torch.partition("+")[0]}"'
    return f"if {test}:\n{textwrap.indent(remedy.header, '    ')}"


def _comment(text: str, indent: str) -> str:
    plain = "".join(letter if letter.isprintable() and letter.isascii() else "?" for letter in text.replace("`", ""))
    lines = textwrap.wrap(plain, max(60, _WIDTH - len(indent) - 2), break_long_words=False, break_on_hyphens=False)
    return "".join(f"{indent}# {line}\n" for line in lines)


def _is_an_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _imports_torch(node: ast.stmt) -> bool:
    names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in getattr(node, "names", [])]
    return _is_an_import(node) and any(name.partition(".")[0] == "torch" for name in names)


def _binds_torch(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import) and any((a.asname or a.name).partition(".")[0] == "torch" for a in node.names)


def _below_the_imports(code: Code, line: int, text: str) -> list[Edit]:
    """After torch's own, since what the file sets before that may be read as torch loads. `line` needs the text."""
    body = code.source.tree.body
    user = body.index(around[0]) if (around := statements_around(code.source.tree, line)) else len(body) - 1
    first = next((place for place, node in enumerate(body[:user]) if _imports_torch(node)), None)
    imports = [] if first is None else list(takewhile(_is_an_import, body[first:user]))
    place = end_of(imports[-1])[0] + 1 if imports else first_line(body[user])
    is_bound = any(map(_binds_torch, imports if text else body[:user]))
    gap = "\n\n" if "\ndef " in text else "\n"
    parts = [*([] if is_bound else ["import torch\n"]), *([gap + text] if text else [])]
    return [Edit(code.path, (place, 0), (place, 0), "".join(parts) + "\n" * (not imports), place)] if parts else []


def _edited(source: Source, edits: Iterable[Edit]) -> Source:
    lines, origins = [*source.lines, ""], [*source.origins, *source.origins[-1:]]
    for edit in reversed(sorted(edits, key=lambda edit: edit.start)):  # noqa: C413 - equal places keep their order
        (first, start), (last, end) = edit.start, edit.end
        text = lines[first - 1].encode()[:start].decode() + edit.text + lines[last - 1].encode()[end:].decode()
        lines[first - 1 : last] = new = text.split("\n")
        origins[first - 1 : last] = [origins[first - 1]] * max(0, len(new) - last + first) + origins[first:last]
    return replace(source, lines=lines[:-1], origins=origins[:-1])


@dataclass(frozen=True)
class Patch:
    original: Project
    project: Project
    remedies: tuple[Remedy, ...] = ()

    @staticmethod
    def empty(project: Project) -> "Patch":
        """Without the mapping from CUDA, which is no part of the user's files, and without what the user saw."""
        edits = {path: text for path, text in project.edits.items() if path not in project.sources}
        return Patch(project, replace(project, edits=edits, log=""))

    @property
    def prelude(self) -> str:
        """All of it that can be put before any script."""
        return "\n".join(remedy.prelude for remedy in self.remedies)

    def having(self, remedy: Remedy, comment: str, request: Line | None, torch: str) -> "Patch":
        """The header goes into the file that is edited, or else into that of the `request` to compile."""
        project = self.project
        paths = {edit.path: edit.statement for edit in reversed(remedy.edits)}
        if not paths:
            home = code_of(project, request[0]) if request else None
            paths = {home.path: request[1]} if home and request else {next(iter(project.sources)): 0}
        sources = dict(project.sources)
        for path, line in paths.items():
            code = code_of(project, path)
            assert code
            own = [edit for edit in remedy.edits if edit.path == path]
            header = formatted(guarded(remedy, torch)) if remedy.header else ""
            needs_torch = header or any("torch." in edit.text for edit in own)
            edits = _below_the_imports(code, line, header and _comment(comment, "") + header) if needs_torch else []
            if not header:
                edits.append(Edit(path, (line, 0), (line, 0), _comment(comment, code.indent(line)), line))
            sources[path] = _edited(code.source, [*edits, *own])
        return Patch(self.original, replace(project, sources=sources), (*self.remedies, remedy))

    def files(self) -> list[tuple[Source, Source]]:
        """Each one that is changed, before and after."""
        pairs = ((self.original.source(Path(path)), after) for path, after in self.project.sources.items())
        return [(before, after) for before, after in pairs if before and before.lines != after.lines]
