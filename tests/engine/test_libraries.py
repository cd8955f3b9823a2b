"""A fault that is met inside a library. Pygments is one that every checkout has."""

import sys
from importlib.metadata import version

import pytest

from torchrepro_minify.candidates.text import with_imports
from torchrepro_minify.probe.lifting.copier import Copier
from torchrepro_minify.probe.lifting.coverage import Coverage

INSIDE = """
import torch
from pygments.util import duplicates_removed

def step(x):
    return sum(duplicates_removed([x.sin().sum(), x.sum() + 1], [1.0]))

torch.compile(step, backend="eager", fullgraph=True)(torch.ones(2))
"""


def test_a_fault_inside_a_library_needs_torch_alone_and_names_the_librarys_line(engine):
    report = engine.run(INSIDE)
    assert (report.verdict, report.repro.verified, report.repro.requires) == ("crash", True, [])
    assert (report.library.package, report.library.function) == ("pygments", "duplicates_removed")
    assert (report.repro.lines <= 8, "pygments" in engine.repro) == (True, False), engine.repro
    [said] = [event for event in engine.events if event.verdict]
    assert (said.verdict, said.step, f"line {report.location.line}" in said.text) == ("crash", "diagnose", True)


def test_a_library_that_cannot_be_copied_is_pinned_in_the_repro_and_the_draft(engine):
    report = engine.run(
        "import torch\nfrom markupsafe._speedups import _escape_inner\n\n"
        "torch.compile(lambda x: x + len(_escape_inner('<')), backend='eager', fullgraph=True)(torch.ones(2))"
    )
    pin = f"MarkupSafe=={version('markupsafe')}"
    assert (report.repro.verified, report.repro.requires) == (True, [pin])
    assert f"# pip install {pin}" in engine.repro
    assert f"It needs `{pin}`" in (engine.out / "issue.md").read_text()


KINDS = """
import collections, contextlib, functools, re

def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args) + 1
    return wrapper

class Meta(type):
    def __call__(cls, *args):
        made = super().__call__(*args)
        made.tag = 10
        return made

class Base:
    __slots__ = ("size",)
    names = {"size", "tag"}
    set_plainly = object.__setattr__

    def __setattr__(self, name, value):
        self.set_plainly(name, value * (name in self.names))

    def __hidden(self):
        return Heir.pattern.match("aaa").end()

    @property
    def area(self):
        return self.size + self.__hidden()

class Heir(Base, metaclass=Meta):
    pattern = re.compile("a+")

    def __init__(self, size):
        self.size = size

    @logged
    def total(self):
        from pygments.util import get_int_opt
        return super().area + Heir(1).tag + get_int_opt(self.options, "n")

class Options(collections.OrderedDict):
    def get(self, key, default):
        return self[key] + 100

given = Heir(5)
vars(given)["options"] = Options(n=1000)
"""


@pytest.mark.parametrize(("keeps_wrappers", "total"), [(False, 1118), (True, 1119)])
def test_a_copy_has_the_bases_the_metaclass_and_if_asked_the_decorators(tmp_path, keeps_wrappers, total):
    (path := tmp_path / "kinds.py").write_text(KINDS)
    exec(compile(KINDS, path, "exec"), names := {"__name__": "kinds"})
    copier = Copier(coverage := Coverage(), keeps_wrappers)

    def trace(frame, _event, _argument):
        coverage.note(frame)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        assert names["given"].total() == 1119
    finally:
        sys.settrace(before)
    name = copier.express(names["given"])
    text = with_imports("\n".join([*copier.take(), f"result = {name}.total()"]))
    exec(text, copied := {})
    assert (copied["result"], "pygments" in text, list(copier.sheet.borrowed)) == (total, False, ["pygments"])
