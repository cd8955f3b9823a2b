"""Routes that hand out a job's files."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Response
from fastapi.responses import StreamingResponse

from torchrepro_server.api.dependencies import JobDep, ServiceDep
from torchrepro_server.api.errors import ApiError
from torchrepro_server.api.models import ArtifactView, Page
from torchrepro_server.service import Service
from torchrepro_server.store import artifacts, blobs
from torchrepro_server.store.retitling import untitle_draft
from torchrepro_server.store.tables import ENDED, Blob, Job

router = APIRouter(prefix="/jobs/{job_id}", tags=["artifacts"])

TEXT = "text/plain; charset=utf-8"
BINARY = "application/octet-stream"
MEDIA_TYPES = dict.fromkeys(("py", "md", "log", "txt", "cpp", "patch"), TEXT) | {"json": "application/json"}


def file_headers(name: str, inline: bool) -> dict[str, str]:
    """Whatever a job wrote, a browser must not run it."""
    return {
        "Content-Disposition": f"{'inline' if inline else 'attachment'}; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }


def artifact_response(service: Service, job: Job, name: str) -> Response:
    untitle_draft(service.database, job)
    with service.database.read() as session:
        artifact = artifacts.find(session, job.id, name)
    if artifact is not None:
        return _stream(service, name, artifact.blob_id, artifact.size)
    if job.status not in ENDED:
        raise ApiError(404, f"The job has no {name} yet: it is {job.status}.", "Wait for it with `?wait=SECONDS`.")
    report = job.parsed_report()
    why = report.summary if report else f"Its status is {job.status}."
    raise ApiError(404, f"The job has no {name}. {why}", f"/api/v1/jobs/{job.id}/artifacts lists what it has.")


@router.get("/artifacts")
def list_artifacts(service: ServiceDep, job: JobDep) -> Page[ArtifactView]:
    """Everything that the job has stored."""
    untitle_draft(service.database, job)
    with service.database.read() as session:
        rows = artifacts.list_all(session, job.id)
    return Page(items=[ArtifactView.model_validate(row, from_attributes=True) for row in rows])


@router.get("/artifacts/{name}", response_class=Response)
def get_artifact(
    service: ServiceDep,
    job: JobDep,
    name: Annotated[str, Path(description="The file's name, as the list of artifacts gives it.")],
) -> Response:
    """One stored file."""
    return artifact_response(service, job, name)


@router.get("/repro.py", response_class=Response)
def get_repro(service: ServiceDep, job: JobDep) -> Response:
    """The repro, from the moment that it is published."""
    return artifact_response(service, job, "repro.py")


@router.get("/fix.patch", response_class=Response)
def get_patch(service: ServiceDep, job: JobDep) -> Response:
    """The cure, for `git apply`. It comes after the repro, and `report.cure` says whether it is verified."""
    return artifact_response(service, job, "fix.patch")


@router.get("/issue.md", response_class=Response)
def get_issue(service: ServiceDep, job: JobDep) -> Response:
    """The draft of a GitHub issue."""
    return artifact_response(service, job, "issue.md")


@router.get("/best.py", response_class=Response)
def get_best(job: JobDep) -> Response:
    """The smallest failing candidate so far. It is not verified."""
    if job.best is None:
        raise ApiError(404, "The job has no candidate.", "There is one once the search has begun.")
    return Response(job.best, media_type=TEXT, headers=file_headers("best.py", inline=True))


@router.get("/upload", response_class=Response)
def get_upload(service: ServiceDep, job: JobDep) -> Response:
    """What was uploaded. Several files come back as one archive."""
    with service.database.read() as session:
        size = session.get_one(Blob, job.upload_id).size
    return _stream(service, job.filename, job.upload_id, size)


def _stream(service: Service, name: str, blob_id: int, size: int) -> Response:
    media_type = MEDIA_TYPES.get(name.rpartition(".")[2], BINARY)
    headers = file_headers(name, inline=media_type != BINARY) | {"Content-Length": str(size)}
    return StreamingResponse(blobs.stream(service.database, blob_id), media_type=media_type, headers=headers)
