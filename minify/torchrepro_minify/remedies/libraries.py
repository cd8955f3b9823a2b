"""Names a line of an installed library."""

import ast
import tokenize
from dataclasses import dataclass
from pathlib import Path

from torchrepro_minify.contract.parsing import parse
from torchrepro_minify.remedies.code import Function, statements_around


@dataclass(frozen=True)
class LibraryLine:
    package: str
    file: str
    module: str
    function: str
    can_be_replaced: bool
    """Assigning to its name changes what is called: it is a plain function or method, in no other function."""


def in_a_library(path: Path, line: int) -> LibraryLine | None:
    top = next((folder for folder in path.parents if not (folder / "__init__.py").is_file()), path.parent)
    top = next((folder for folder in path.parents if folder.name.endswith("-packages")), top)
    try:
        with tokenize.open(path) as file:
            around = statements_around(parse(file.read()), line)
    except (OSError, SyntaxError, ValueError):
        return None
    scopes = [node for node in around if isinstance(node, Function | ast.ClassDef)]
    parts = path.relative_to(top).with_suffix("").parts
    if not scopes or not all(part.isidentifier() for part in parts):
        return None
    decorators = {ast.unparse(node).rpartition(".")[2] for node in scopes[-1].decorator_list}
    is_plain = not decorators & {"property", "setter", "cached_property", "staticmethod", "classmethod"}
    return LibraryLine(
        parts[0],
        "/".join(parts[1:] or parts) + ".py",
        ".".join(parts).removesuffix(".__init__"),
        ".".join(node.name for node in scopes),
        is_plain and [isinstance(node, Function) for node in scopes] == [*[False] * len(scopes[1:]), True],
    )
