"""What a job gives back, whether it ran here or on a service."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchrepro.folder import OutFolder
from torchrepro_minify.contract.report import Report, Verdict


@dataclass(frozen=True)
class Result:
    """A job's report and every file that it stored."""

    report: Report
    artifacts: Mapping[str, bytes] = field(repr=False)
    job_id: str | None = None
    """None for a job that ran on this machine."""
    reused_from: str | None = None
    """Set when nothing was run: the earlier job whose result this is."""

    @property
    def verdict(self) -> Verdict:
        return self.report.verdict

    @property
    def repro(self) -> str | None:
        """The text of `repro.py`. `report.repro.verified` says whether it was verified."""
        return self._text("repro.py")

    @property
    def issue(self) -> str | None:
        """The drafted GitHub issue, as Markdown."""
        return self._text("issue.md")

    @property
    def patch(self) -> bytes | None:
        """`fix.patch`, in the encoding of the files that it changes. `report.cure` says how it was checked."""
        return self.artifacts.get("fix.patch")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the artifacts to `folder`. An earlier job's are removed; no other file is lost."""
        OutFolder(Path(folder)).save(self.artifacts)

    def _text(self, name: str) -> str | None:
        return self.artifacts[name].decode() if name in self.artifacts else None
