"""Finds the constants of Python source that could tell something, and rewrites them."""

import ast
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torchrepro_minify.contract.parsing import parse


class Name(NamedTuple):
    """A variable that Dynamo named after the place it read it from, which spells out the keys of dictionaries."""

    text: str


Number = int | float
Constant = str | bytes | Number | Name
"""A number stands for its negative too, and for the equal number of the other type."""
Replacements = Mapping[Constant, Constant]

WORD = re.compile(r"\w+")
_GENERATED_NAME = re.compile(r"[lLgG]_\w+_(\d+)?")
_UNIVERSAL = frozenset({"cpu", "cuda", "meta", "inf", "nan", "0", "1"})
"""Words that any repro may need, and that are not worth a run to find that out."""
_OF_THE_COMPILER = ("backend", "mode")
_TAKES_SIZES = re.compile(
    r"randn?|randperm|empty|zeros|ones|eye|new_(empty|zeros|ones)|view|reshape|expand|as_strided|storage"
    r"|Linear|Embedding|Conv\w+|\w+Norm(\dd)?"
)
_TAKES_A_SHAPE = ("full", "new_full", "randint")
_COUNTS = ("range", "arange")


def digits(number: Number) -> int:
    """How many significant ones it has."""
    return len(re.sub(r"e.*|\D", "", repr(number)).strip("0"))


def is_round(number: Number) -> bool:
    """Whether it is one that any program has, such as 3, 1e-5, 0.125 or 255."""
    if isinstance(number, int) or number.is_integer():
        whole = abs(int(number))
        if whole & (whole - 1) == 0 or whole & (whole + 1) == 0:
            return True
    elif not math.isfinite(number) or abs(math.frexp(number)[0]) == 0.5:
        return True
    return digits(number) <= 1


def _value(node: ast.AST) -> Constant | None:
    if isinstance(node, ast.Name | ast.arg):
        name = node.id if isinstance(node, ast.Name) else node.arg
        return Name(name) if _GENERATED_NAME.fullmatch(name) else None
    if not isinstance(node, ast.Constant) or isinstance(node.value, bool):
        return None
    if isinstance(node.value, complex):
        return node.value.imag
    return node.value if isinstance(node.value, str | bytes | int | float) else None


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """In the order of the source, without those that say how to format a number or which compiler to use."""
    yield tree
    skipped: list[Any] = [tree.format_spec] if isinstance(tree, ast.FormattedValue) else []
    if isinstance(tree, ast.Call) and _called(tree) == "compile":
        skipped = [keyword for keyword in tree.keywords if keyword.arg in _OF_THE_COMPILER]
    for child in ast.iter_child_nodes(tree):
        if child not in skipped:
            yield from _nodes(child)


def _sizes(call: ast.Call) -> Iterator[int]:
    name = _called(call)
    arguments = call.args
    if name in _TAKES_A_SHAPE or ast.unparse(call.func) == "reader.tensor":
        arguments = [argument for argument in call.args if isinstance(argument, ast.Tuple)]
    elif not (_TAKES_SIZES.fullmatch(name) or (name in _COUNTS and len(call.args) == 1)):
        return
    for argument in arguments:
        for part in argument.elts if isinstance(argument, ast.Tuple | ast.List) else [argument]:
            if isinstance(part, ast.Constant) and isinstance(part.value, int):
                yield part.value


@dataclass
class Inventory:
    """All constants of some pieces of source, and what it takes to tell which of them say nothing."""

    constants: dict[Constant, None] = field(default_factory=dict)
    """In order of appearance."""
    sizes: set[int] = field(default_factory=set)
    identifiers: set[str] = field(default_factory=set)
    messages: set[Constant] = field(default_factory=set)
    """The constants of `raise` statements."""

    @staticmethod
    def of(texts: Iterable[str]) -> "Inventory":
        found = Inventory()
        for node in (node for text in texts for node in _nodes(parse(text))):
            if (value := _value(node)) is not None:
                found.constants[value] = None
            elif isinstance(node, ast.Call):
                found.sizes.update(_sizes(node))
            elif isinstance(node, ast.Raise):
                found.messages.update(filter(None, map(_value, ast.walk(node))))
            else:
                names = (getattr(node, part, None) for part in ("id", "attr", "arg", "name"))
                found.identifiers.update(name for name in names if isinstance(name, str))
        return found

    def unknown_words(self, text: str) -> set[str]:
        """Those that the source does not spell out anyway, as `getattr(layer, "weight")` does."""
        words = {word for word in WORD.findall(text) if not re.fullmatch(r"__[a-z_]+__", word)}
        return words - self.identifiers - _UNIVERSAL

    def telling(self, written: Collection[Constant]) -> list[Constant]:
        """`written` are the constants of the user's own code, where a number of two digits is a setting."""

        def tells(value: Constant) -> bool:
            if isinstance(value, str):
                return bool(self.unknown_words(value))
            if isinstance(value, bytes | Name):
                return bool(value)
            return not (is_round(value) or value in self.sizes or (digits(value) == 2 and value in written))

        return list(filter(tells, self.constants))


def replaced_number(number: Number, replacements: Replacements) -> Number:
    new = replacements.get(abs(number))
    if not isinstance(new, int | float):
        return number
    return type(number)(-new if number < 0 else new)


def rewritten(text: str, replacements: Replacements) -> str:
    """The very same text if it has none of these constants."""
    tree = parse(text)
    found = [(node, value) for node in _nodes(tree) if (value := _value(node)) is not None and value in replacements]
    for node, value in found:
        new = replacements[value]
        if isinstance(new, Name):
            setattr(node, "id" if isinstance(node, ast.Name) else "arg", new.text)
        elif isinstance(node, ast.Constant):
            is_imaginary = isinstance(node.value, complex) and isinstance(new, int | float)
            node.value = complex(0, new) if is_imaginary else type(node.value)(new)  # type: ignore[arg-type, call-arg]
    return ast.unparse(tree) if found else text
