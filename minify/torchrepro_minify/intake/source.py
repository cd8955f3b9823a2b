"""One file of the user's code, script or notebook, read as plain Python that remembers where each line came from."""

import ast
import codecs
import re
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import decode_source
from itertools import chain
from pathlib import Path

from pydantic import BaseModel, ValidationError

from torchrepro_minify.contract.errors import BadInputError, quoted
from torchrepro_minify.contract.report import Location
from torchrepro_minify.intake import magics, syntax
from torchrepro_minify.intake.archive import mebibytes
from torchrepro_minify.intake.awaiting import with_coroutines
from torchrepro_minify.intake.pasted import Pasted, read_pasted

# A parsed text takes about a hundred times its size in memory. A notebook's bulk is its outputs, which are not parsed.
LONGEST_CODE = 2 * 2**20
LONGEST_NOTEBOOK = 50 * 2**20
_CODING_LINE = re.compile(r"\A((?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")
_AUTOMAGIC = re.compile(
    r"(ls|ll|pwd|cd|cat|mkdir|rm|cp|mv|env|who|whos|history|run|time|timeit|matplotlib|load_ext|autoreload)"
    r"( +(?![=(,\[])[^\n]*)?"
)
_UPLOAD = "Give a Python script, a notebook, a folder, a zip or a tar."


class _CellMetadata(BaseModel):
    tags: list[str] = []


class _Cell(BaseModel):
    cell_type: str
    source: str | list[str] = ""
    metadata: _CellMetadata = _CellMetadata()


class _Kernel(BaseModel):
    language: str | None = None


class _NotebookMetadata(BaseModel):
    kernelspec: _Kernel = _Kernel()


class _Notebook(BaseModel):
    cells: list[_Cell]
    metadata: _NotebookMetadata = _NotebookMetadata()


@dataclass
class Source:
    name: str
    """The path that the user knows, relative to the project."""
    written: dict[int | None, list[str]] = field(default_factory=dict)
    """The lines as the user wrote them, by cell. A script is the one cell `None`."""
    lines: list[str] = field(default_factory=list)
    origins: list[tuple[int | None, int]] = field(default_factory=list)
    """For each of `lines`, its cell and its line in `written`."""
    skipped: list[str] = field(default_factory=list)
    files: list[tuple[str, str, bool]] = field(default_factory=list)
    log: str = ""
    """What came with the code: a post's traceback and versions, or a console's answers."""
    notes: list[str] = field(default_factory=list)
    title: str = ""
    """A post's heading."""
    places: dict[int, Location] = field(default_factory=dict)
    """For generated code: the user's own line behind each of its lines that has one."""
    saved: bytes = b""
    """A script's file, byte for byte."""

    @cached_property
    def text(self) -> str:
        """What is run. It is stored as UTF-8, whatever the coding line said."""
        return _CODING_LINE.sub(r"\1utf-8", "\n".join(self.lines)).removesuffix("\n") + "\n"

    @cached_property
    def tree(self) -> ast.Module:
        return syntax.parse(self.text)

    @cached_property
    def imports(self) -> list[tuple[int, str]]:
        """Each dotted name that is imported, with its number of leading dots."""
        # A file with a syntax error still says what it imports, and those files' errors are wanted too.
        alone = (syntax.parse(line.strip()) for line in self.lines if line.lstrip().startswith(("import ", "from ")))
        found = []
        for node in chain.from_iterable(map(ast.walk, [self.tree] if self.tree.body else alone)):
            if isinstance(node, ast.Import):
                found += [(0, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [(node.level, f"{node.module or ''}.{alias.name}") for alias in node.names]
        return found

    def locate(self, line: int) -> Location:
        cell, number = self.origins[min(max(line, 1), len(self.origins)) - 1] if self.origins else (None, 1)
        return Location(file=self.name, cell=cell, line=number)

    def mistakes(self) -> list[syntax.Mistake]:
        """Cell by cell, so that one cell's open bracket does not swallow the next."""
        cells: dict[int | None, list[int]] = {}
        for index, (cell, _) in enumerate(self.origins):
            cells.setdefault(cell, []).append(index)
        return [mistake for indices in cells.values() for mistake in self._mistakes_among(indices)]

    def _mistakes_among(self, indices: list[int]) -> list[syntax.Mistake]:
        return syntax.find_mistakes([self.lines[index] for index in indices], lambda at: self.locate(indices[at] + 1))

    def add(self, cell: int | None, text: str, first: int = 1) -> None:
        """`first` is the number of the text's first line."""
        self.written.setdefault(cell, text.split("\n"))
        translation = magics.translate(self._with_automagic(text) if cell else text, is_cell=cell is not None)
        lines = with_coroutines(translation.lines) if "await" in text or "async" in text else translation.lines
        self.lines += [line for _, line in lines]
        self.origins += [(cell, number + first - 1) for number, _ in lines]
        self.skipped += translation.skipped
        self.files += translation.files

    def _with_automagic(self, text: str) -> str:
        """A cell of one line may leave out the `%`, unless a variable has the magic's name."""
        if not (found := _AUTOMAGIC.fullmatch(text.strip())):
            return text
        binds = re.compile(rf"(\b(def|class|as|import|for) +|^\s*(\w+, *)*){found[1]}\b(?!\.)(?(2)|[\w, ]*=)")
        return text if any(map(binds.search, self.lines)) else text.replace(found[1], f"%{found[1]}", 1)


def is_notebook(head: bytes) -> bool:
    """Judged by its first key, since a raw request body has no name."""
    return bool(re.match(rb'\s*{\s*"(cells|metadata|nbformat)"\s*:', head.removeprefix(codecs.BOM_UTF8)))


def read_source(path: Path, name: str, is_given: bool = False) -> Source:
    """Only the file that `is_given` by itself, or as the entry, may be a post or a transcript."""
    with path.open("rb") as file:
        data = file.read(LONGEST_CODE + 1)
    bare = data.removeprefix(codecs.BOM_UTF8).lstrip()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInputError(f"{quoted(name)} is saved as UTF-16, which Python cannot read.", "Save it as UTF-8.")
    if b"\0" in data:
        raise BadInputError(f"{quoted(name)} is a binary file: it holds NUL bytes.", _UPLOAD)
    if bare[:20].lower().startswith((b"<!doctype", b"<html")):
        raise BadInputError(f"{quoted(name)} is a web page, not code.", "Download the raw file, and give that.")
    if name.lower().endswith(".ipynb") or is_notebook(data):
        if path.stat().st_size > LONGEST_NOTEBOOK:
            raise BadInputError(
                f"The notebook {quoted(name)} is over {mebibytes(LONGEST_NOTEBOOK)}.", "Clear its outputs."
            )
        return _read_notebook(path.read_bytes().removeprefix(codecs.BOM_UTF8), name)
    if len(data) > LONGEST_CODE:
        raise _too_long(name)
    try:
        text = decode_source(data)
    except (SyntaxError, UnicodeError, LookupError) as error:
        line = f", line {data.count(10, 0, error.start) + 1}," if isinstance(error, UnicodeDecodeError) else ""
        raise BadInputError(
            f"{quoted(name)}{line} is binary, or is not in the encoding that Python expects: {error}.",
            "Save it as UTF-8, or name its encoding in the first line: `# coding: cp1252`.",
        ) from None
    pasted = (read_pasted(text, name) if is_given else None) or Pasted([(1, text)])
    source = Source(name, {None: text.split("\n")}, log=pasted.log, notes=pasted.notes, title=pasted.title, saved=data)
    for first, code in pasted.code:
        source.add(None, code, first)
    return source


def _too_long(name: str) -> BadInputError:
    return BadInputError(
        f"{quoted(name)} holds more than {mebibytes(LONGEST_CODE)} of code.",
        "Move its data into a file of its own, and give both as a project.",
    )


def _read_notebook(data: bytes, name: str) -> Source:
    try:
        notebook = _Notebook.model_validate_json(data)
    except ValidationError as error:
        detail = error.errors()[0]
        place = f" ({'.'.join(map(str, detail['loc']))})" if detail["loc"] else ""
        raise BadInputError(
            f"{quoted(name)} is not a readable notebook. {detail['msg']}{place}.",
            "Save it again from Jupyter, or export it as a script.",
        ) from None
    if not (language := notebook.metadata.kernelspec.language or "python").lower().startswith("python"):
        raise BadInputError(f"The notebook {quoted(name)} is written in {quoted(language)}.", "Give a Python notebook.")
    if sum(len("".join(cell.source)) for cell in notebook.cells if cell.cell_type == "code") > LONGEST_CODE:
        raise _too_long(name)
    source = Source(name)
    for number, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        if {"skip-execution", "raises-exception"} & set(cell.metadata.tags):
            source.skipped.append(f"cell {number}")
        else:
            source.add(number, re.sub(r"\r\n?", "\n", "".join(cell.source)))
    _add_what_jupyter_allows(source)
    return source


def _add_what_jupyter_allows(source: Source) -> None:
    """Any cell may import from `__future__`, and `display` needs no import."""
    rows = list(zip(source.lines, source.origins, strict=True))
    futures = {row: None for row in rows if re.fullmatch(r"from __future__ import [^(\\]+", row[0])}
    display = [("display = print", origin) for line, origin in rows if re.search(r"(?<![\w.])display\(", line)]
    rows = [*futures, *display[:1], *(row for row in rows if row not in futures)]
    source.lines, source.origins = [line for line, _ in rows], [origin for _, origin in rows]
