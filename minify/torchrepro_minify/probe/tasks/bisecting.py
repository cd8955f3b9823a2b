"""Drives torch's `CompilerBisector` over a repro."""

import os
import tempfile

from ...wire.plan import Plan
from ...wire.records import Bisected
from ..internals.tools import CompilerBisector
from ..journal import Journal
from ..launch.script import run_script


def bisect(plan: Plan) -> None:
    """The bisector keeps its state in files, so each trial can run in a child that a signal may kill."""

    def passes() -> bool:
        if pid := os.fork():
            return os.waitpid(pid, 0)[1] == 0
        status = 1
        try:
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=plan.folder)
            run_script(plan)
            status = 0
        finally:
            os._exit(status)

    CompilerBisector.in_process_cache = tempfile.mkdtemp(dir=plan.folder)
    if found := CompilerBisector.do_bisect(passes):
        application = found.debug_info if found.debug_info != found.subsystem else None
        Journal(plan.folder).write(Bisected(found.backend, found.subsystem, application))
