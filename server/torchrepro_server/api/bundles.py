"""The route that hands out a whole job."""

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from torchrepro_server.api.artifacts import file_headers
from torchrepro_server.api.dependencies import JobDep, ServiceDep
from torchrepro_server.bundle import stream_bundle

router = APIRouter(tags=["artifacts"])


@router.get("/jobs/{job_id}/bundle.zip", response_class=Response)
def get_bundle(service: ServiceDep, job: JobDep) -> Response:
    """Every artifact so far, the last candidate, the events and the whole upload. Nothing in it is scrubbed.

    The artifacts lie at the top, beside `PRIVATE.txt`. The rest is `job/best.py`, `job/events.jsonl` and `job/upload/`.
    """
    headers = file_headers(f"torchrepro-{job.id}.zip", inline=False)
    return StreamingResponse(stream_bundle(service.database, job), media_type="application/zip", headers=headers)
