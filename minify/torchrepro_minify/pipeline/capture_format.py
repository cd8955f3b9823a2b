"""The manifest of a capture, format 1. Fields are added with defaults, and never renamed or removed."""

from dataclasses import asdict
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter

from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.contract.report import FrontendName, Report
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.symptoms.order import FAILURES
from torchrepro_minify.wire.graphs import StoredGraph
from torchrepro_minify.wire.sightings import Sighting


class _Part(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants", from_attributes=True)


class StoredSetup(_Part):
    settings: tuple[str, ...] = ()
    arguments: tuple[tuple[str, str], ...] = ()
    definitions: str = ""
    operators: str = ""
    frontend: FrontendName = "compile"
    variables: tuple[tuple[str, str], ...] = ()


class StoredOpening(_Part):
    text: str
    origin: str
    borrowed: tuple[tuple[str, str], ...] = ()


class StoredFinding(_Part):
    report: Report
    failure: dict[str, Any]
    """Its `kind`, and the fields of that kind's type. Others are ignored. Empty for graphs yet to be examined."""
    call: int = 0
    setup: StoredSetup = StoredSetup()
    graphs: list[StoredGraph] = []
    calls: list[int] = []
    blamed: list[tuple[str, int]] = []
    differentiated: list[int] = []

    @staticmethod
    def of(finding: Finding) -> "StoredFinding":
        failure = {"kind": finding.failure.kind, **asdict(finding.failure)} if finding.failure else {}
        return StoredFinding.model_validate(vars(finding) | {"failure": failure})

    def finding(self) -> Finding:
        failure = TypeAdapter(FAILURES[self.failure["kind"]]).validate_python(self.failure) if self.failure else None
        fields: dict[str, Any] = dict(self) | {"failure": failure, "setup": Setup(**dict(self.setup))}
        return Finding(**fields)


class Manifest(_Part):
    format: Literal[1] = 1
    finding: StoredFinding
    openings: list[StoredOpening]
    sighting: Sighting | None = None
    """In one that the watch made, which then has no failure yet."""
    origin: str = ""
    """In one that a job left for the next: a hash of the input and the options that it is of."""
