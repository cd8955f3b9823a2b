"""Laying a job out in its box, before anything of it runs."""

import io
import sys
import zipfile
from pathlib import Path
from typing import IO

from torchrepro_minify.contract.spec import STANDBY, JobSpec
from torchrepro_server.settings import GIB, Settings
from torchrepro_server.store import blobs
from torchrepro_server.store.attempts import Attempt
from torchrepro_server.store.tables import Job
from torchrepro_worker.runtimes import Runtime
from torchrepro_worker.sandbox.box import Box
from torchrepro_worker.slots import Slot

_KNOWN = ".known.json"


def write_input(attempt: Attempt, box: Box) -> None:
    job, folder = attempt.job, box.outside / "input"
    folder.mkdir(exist_ok=True)
    if job.task == "recheck":
        with zipfile.ZipFile(io.BytesIO(blobs.read(attempt.database, job.upload_id))) as archive:
            for name in ("repro.py", "report.json"):
                (folder / name).write_bytes(archive.read(name))
    else:
        with (folder / Path(job.filename).name).open("wb") as file:
            file.writelines(blobs.stream(attempt.database, job.upload_id))
        if left := attempt.capture_to_resume():
            with (folder / _earlier_name(job)).open("wb") as file:
                file.writelines(blobs.stream(attempt.database, left.blob_id))


def _earlier_name(job: Job) -> str:
    return f".earlier-{job.id}.zip"


def write_spec(attempt: Attempt, box: Box, slot: Slot, runtime: Runtime) -> Path:
    """Returns where the engine finds it."""
    job, settings = attempt.job, attempt.settings
    folder = box.inside / "input"
    # A job for the GPU is never mapped to the CPU, even if the GPU has stopped working.
    placed = {"runtime": runtime.name} | ({"device": "cuda"} if job.device == "cuda" else {})
    spec = JobSpec(
        task=job.task,
        input=folder if job.task == "recheck" else folder / Path(job.filename).name,
        out=box.inside / "out",
        work=box.inside / "work",
        python=runtime.python,
        options=job.parsed_options().model_copy(update=placed),
        other_runtimes={other.name: other.python for other in slot.runtimes_on(job.device) if other is not runtime},
        resume=folder / _earlier_name(job) if (box.outside / "input" / _earlier_name(job)).exists() else None,
        known=folder / _KNOWN,
        unpack_limits=settings.unpack_limits,
        # The engine should meet its limit first, since it can tell whether eager needs as much.
        memory_limit=settings.sandbox_memory - min(2 * GIB, settings.sandbox_memory // 4),
    )
    (box.outside / "work").mkdir(exist_ok=True)
    (box.outside / "spec.json").write_text(spec.model_dump_json(), encoding="utf-8")
    return box.inside / "spec.json"


def open_known(box: Box) -> IO[bytes]:
    """The file in which the engine is told of its bug. It is opened before the job runs, which could replace it."""
    return (box.outside / "input" / _KNOWN).open("wb", buffering=0)


def engine_command(settings: Settings, spec: Path) -> list[str]:
    engine = [str(settings.engine_script.absolute())] if settings.engine_script else ["-m", "torchrepro_minify"]
    return [sys.executable, "-I", *engine, str(spec)]


def standby_command(box: Box, runtime: Runtime) -> list[str]:
    return [sys.executable, "-I", "-m", "torchrepro_minify", STANDBY, str(runtime.python), str(box.inside / "work")]
