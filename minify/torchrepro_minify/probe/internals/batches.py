"""Builds a graph's C++ kernels in one run of the compiler.

Four fifths of a small kernel's build go to what torch's header brings, which is paid once here. Each kernel keeps its
source and its flags. If the batch does not build, Inductor builds each by itself, and so raises what it would have.

The flags stay torch's: `-O1` saves a fifth of a build at best, and `-O0` cannot use the prebuilt header.
"""

import math
import os
import re
import shlex
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from .shelf import Shelf, copy_whole

_WORTH_A_CORE = 6
"""Kernels, for a batch of their own to save time on the clock."""
_HEAD = "#define PY_SSIZE_T_CLEAN\n#include <dlfcn.h>\n#include <cstring>\n"
_MEMBER = """
namespace in_{key} {{
#define kernel kernel_{key}
#define PyInit_kernel PyInit_{key}
{source}
#undef kernel
#undef PyInit_kernel
}}
"""
_CHOICE = 'if (std::strstr(own.dli_fname, "{key}")) return in_{key}::PyInit_{key}();'
_ENTRY = """
static void here() {{}}
PyMODINIT_FUNC PyInit_kernel(void) {{
Dl_info own;
dladdr((void*)&here, &own);
{choices}
return nullptr;
}}
"""
"""Each kernel gets a copy of the library, which knows by its file's name which of them it is."""


class _Later(partial[Any]):
    """Stands for a kernel in the generated module, until that waits for them all."""


def _text(targets: list[Path]) -> str:
    sources = {target.name.partition(".")[0]: target.with_suffix(".cpp").read_text() for target in targets}
    includes = dict.fromkeys(re.findall(r"(?m)^#include .*\n", "".join(sources.values())))
    members = [_MEMBER.format(key=key, source=source) for key, source in sources.items()]
    choices = "\n".join(_CHOICE.format(key=key) for key in sources)
    return "".join([_HEAD, *includes, *members, _ENTRY.format(choices=choices)])


def _build(command: tuple[str, ...], targets: list[Path], shelf: Shelf) -> None:
    with tempfile.TemporaryDirectory(dir=targets[0].parent) as folder:
        Path(folder, "all.cpp").write_text(_text(targets))
        if shelf.builds(command, Path(folder)):
            for target in targets:
                copy_whole(Path(folder, "all.so"), target)
                shelf.keep(target)


def _build_all(builders: list[Any], shelf: Shelf) -> None:
    alike: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for builder in builders:
        if not shelf.supplies(target := Path(builder.get_target_file_path())):
            names = {str(target): "all.so", str(target.with_suffix(".cpp")): "all.cpp"}
            alike[tuple(names.get(word, word) for word in shlex.split(builder.get_command_line()))].append(target)
    cores = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(cores) as pool:
        for command, targets in (item for item in alike.items() if len(item[1]) > 1):
            count = min(cores, math.ceil(len(targets) / _WORTH_A_CORE))
            for first in range(count):
                pool.submit(_build, command, targets[first::count], shelf)


def gather(shelf: Shelf) -> None:
    from torch._inductor.async_compile import AsyncCompile
    from torch._inductor.codecache import CppPythonBindingsCodeCache

    real_request, real_wait = AsyncCompile.cpp_pybinding, AsyncCompile.wait
    builders: list[Any] = []

    def note(work: Any) -> None:
        builders.extend(work.args[1])

    def request(owner: Any, types: list[str], source: str) -> Any:
        CppPythonBindingsCodeCache.load_pybinding_async(types, source, submit_fn=note)
        return _Later(real_request, owner, types, source)

    def wait(owner: Any, scope: dict[str, Any]) -> None:
        waiting, builders[:] = list(builders), []
        _build_all(waiting, shelf)
        scope.update({name: value() for name, value in scope.items() if isinstance(value, _Later)})
        real_wait(owner, scope)

    AsyncCompile.cpp_pybinding, AsyncCompile.wait = request, wait
