"""The tables of bugs. A change here needs a migration."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from torchrepro_minify.contract.report import Blame, Report, Result, Stage, Verdict
from torchrepro_minify.contract.spec import KnownBug
from torchrepro_minify.contract.versions import version as torch_version
from torchrepro_minify.draft.workarounds import for_any_script
from torchrepro_server.settings import Device
from torchrepro_server.store.columns import SafeText
from torchrepro_server.store.tables import utc_now

State = Literal["new", "triaged", "reported", "fixed", "regressed", "invalid"]
OPEN: tuple[State, ...] = ("new", "triaged", "reported", "regressed")
Action = Literal["opened", "changed", "regressed", "merged", "unmerged", "checked", "excused"]

_EXPLANATION = ("explained", "ablation", "bisection", "workarounds", "torch_settings", "cause")
_OF_A_CURE = ("workarounds", "cause")


class Bug(SQLModel, table=True):
    """A fingerprint. Merging only sets `merged_into`, so that it can always be undone."""

    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(default=None, primary_key=True)
    fingerprint: str = Field(sa_type=SafeText, unique=True)
    merged_into: int | None = Field(default=None, index=True)

    title: str = Field(sa_type=SafeText)
    state: State = Field(default="new", sa_type=SafeText)
    assignee: str | None = Field(default=None, sa_type=SafeText)
    upstream_url: str | None = Field(default=None, sa_type=SafeText)
    notes: str = Field(default="", sa_type=SafeText)
    fixed_in: str | None = Field(default=None, sa_type=SafeText)

    version: int = Field(default=1, description="Grows with each change of the six fields above.")
    field_versions: dict[str, int] = Field(default_factory=dict, sa_type=JSON, description="When each last changed.")
    renamed: bool = Field(default=False, description="Until a person does that, the title follows the draft's repro.")
    fixed_in_by: str | None = Field(default=None, sa_type=SafeText, description="Who typed it. Null if inferred.")
    regression: dict[str, Any] | None = Field(
        default=None, sa_type=JSON, description="While it is regressed: `by` which bugs' failures."
    )
    excused: dict[str, Any] | None = Field(
        default=None, sa_type=JSON, description="While it is fixed: `by` which bug's failure, and `why` it stays so."
    )
    failed_on: str | None = Field(default=None, sa_type=SafeText, description="The newest torch, in all its family.")

    count: int = Field(default=0, description="Sightings, with those of the bugs that were merged into it.")
    first_seen: datetime = Field(default_factory=utc_now)
    last_seen: datetime = Field(default_factory=utc_now)

    # These come from its best job. They are the bug's own, because jobs expire and a bug keeps its repro.
    verdict: Verdict = Field(sa_type=SafeText)
    stage: Stage | None = Field(default=None, sa_type=SafeText)
    blame: Blame | None = Field(default=None, sa_type=SafeText)
    summary: str = Field(default="", sa_type=SafeText)
    device: Device = Field(default="cpu", sa_type=SafeText)
    best_job_id: str | None = Field(default=None, sa_type=SafeText)
    report: dict[str, Any] = Field(default_factory=dict, sa_type=JSON)
    repro_id: int | None = Field(default=None, foreign_key="blob.id", index=True)
    issue_id: int | None = Field(default=None, foreign_key="blob.id", index=True)
    explanation: dict[str, Any] | None = Field(default=None, sa_type=JSON)

    def revise(self, **values: str | None) -> None:
        """The only way to set a field that people edit, so that each edit can be told of the one before it."""
        if changed := [name for name, value in values.items() if value != getattr(self, name)]:
            self.version += 1
            self.field_versions = self.field_versions | dict.fromkeys(changed, self.version)
            for name in changed:
                setattr(self, name, values[name])
        if "state" in changed:
            self.regression = self.excused = None

    @property
    def is_disputed(self) -> bool:
        """It has failed on a torch that is said to have the fix."""
        return self.fixed_in is not None and torch_version(self.failed_on or "") >= torch_version(self.fixed_in)

    @property
    def fix_holds(self) -> bool:
        """It has a `fixed_in` that nothing speaks against."""
        return self.fixed_in is not None and self.state != "regressed" and not self.is_disputed

    @property
    def stays_fixed(self) -> str | None:
        """Why its latest failure left it `fixed`."""
        return self.excused["why"] if self.excused else None

    def titled_report(self) -> Report:
        """For its draft. The stored one is shared with the job that wrote it, and is retitled as it is read."""
        return self.parsed_report().model_copy(update={"issue_title": self.title})

    def parsed_report(self) -> Report:
        """Anyone whose job hits the bug reads this, so it has no workaround that quotes one job's source."""
        return for_any_script(self.explain(Report.model_validate(self.report)))

    def explain(self, report: Report) -> Report:
        """A job of a known bug is spared the ablation, and borrows an earlier job's. A cure of its own stays."""
        if report.explained or not self.explanation:
            return report
        lent = for_any_script(Report.model_validate(report.model_dump(mode="json") | self.explanation))
        names = [name for name in _EXPLANATION if not (report.cure and name in _OF_A_CURE)]
        return report.model_copy(update={name: getattr(lent, name) for name in names})

    def keep_explanation(self, report: Report) -> None:
        self.explanation = for_any_script(report).model_dump(mode="json", include=set(_EXPLANATION))
        self.keep_cure(report)

    def keep_cure(self, report: Report) -> None:
        """The kinds of change quote no script, so those of edits are kept too."""
        kinds = [kind for item in report.workarounds if item.verified and item.fault == 1 for kind in item.kinds]
        if kinds and self.explanation is not None:
            own = for_any_script(report).model_dump(mode="json", include=set(_OF_A_CURE), exclude_defaults=True)
            self.explanation = self.explanation | own | {"kinds": kinds}

    def as_known(self, is_explained: bool) -> KnownBug:
        return KnownBug(is_explained=is_explained, kinds=(self.explanation or {}).get("kinds", []))


class Sighting(SQLModel, table=True):
    """A job that had the bug's own fingerprint. It outlives the job, so that retention changes no count."""

    job_id: str = Field(sa_type=SafeText, primary_key=True)
    bug_id: int = Field(foreign_key="bug.id", ondelete="CASCADE", index=True)
    seen_at: datetime


class BugResult(SQLModel, table=True):
    """What the bug's own repro did when it was last run on a runtime. An upgraded runtime gets a new row."""

    __tablename__ = "bug_result"

    bug_id: int = Field(foreign_key="bug.id", ondelete="CASCADE", primary_key=True)
    runtime: str = Field(sa_type=SafeText, primary_key=True)
    torch: str = Field(sa_type=SafeText, primary_key=True)
    result: Result = Field(sa_type=SafeText)
    detail: str = Field(sa_type=SafeText)
    job_id: str = Field(sa_type=SafeText)
    checked_at: datetime
    failures: int = 0
    passes: int = 0


class BugEvent(SQLModel, table=True):
    """A line of a bug's history. While `announce_at` is set, the webhook still has to deliver it."""

    __tablename__ = "bug_event"

    id: int = Field(default=None, primary_key=True)
    bug_id: int = Field(foreign_key="bug.id", ondelete="CASCADE", index=True)
    at: datetime
    actor: str = Field(sa_type=SafeText)
    action: Action = Field(sa_type=SafeText)
    text: str = Field(sa_type=SafeText)
    previous: str | None = Field(default=None, sa_type=SafeText, description="The value that an edit replaced.")
    announce_at: datetime | None = Field(default=None, index=True)
