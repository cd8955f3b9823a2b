"""Journals the tests that fail, where the script is pytest."""

import sys
from typing import Any

from ...wire.records import FailedTest
from ..journal import Journal
from .importing import after_import

_RUNNER = "_pytest.runner"


def listen(journal: Journal) -> None:
    def wrap() -> None:
        runner: Any = sys.modules[_RUNNER]
        real = runner.call_and_report

        def call_and_report(*args: Any, **kwargs: Any) -> Any:
            if (report := real(*args, **kwargs)).failed:
                journal.write(FailedTest(report.nodeid))
            return report

        runner.call_and_report = call_and_report

    after_import(_RUNNER, wrap)
