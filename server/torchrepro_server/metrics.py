"""Prometheus metrics. They are read from SQL when scraped, so every API process gives the same ones."""

from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector
from sqlalchemy import func
from sqlmodel import col, select

from torchrepro_server.service import Service
from torchrepro_server.settings import Device
from torchrepro_server.store import workers
from torchrepro_server.store.database import now
from torchrepro_server.store.tables import Blob, Job, Status


def registry(service: Service) -> CollectorRegistry:
    result = CollectorRegistry()
    ProcessCollector(registry=result)

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"torchrepro_{name}", meaning, labels, registry=result)

    gauge("broker_up", "1 when the last dispatch worked.").set(not service.dispatcher.failing)
    gauge("waiting_clients", "Requests of this process that wait for a job.").set(len(service.watcher))
    with service.database.read() as session:
        by_status = gauge("jobs", "Stored jobs.", "status")
        counts = dict(session.exec(select(col(Job.status), func.count()).group_by(col(Job.status))).all())
        for status in get_args(Status):
            by_status.labels(status).set(counts.get(status, 0))

        by_verdict = gauge("verdicts", "Stored jobs that have a verdict.", "verdict")
        for verdict, count in session.exec(select(col(Job.verdict), func.count()).group_by(col(Job.verdict))):
            if verdict:
                by_verdict.labels(verdict).set(count)

        depth = gauge("queue_length", "Queued jobs.", "device")
        age = gauge("queue_age_seconds", "How long the oldest queued job has waited.", "device")
        slots = gauge("worker_slots", "Live worker slots.", "device")
        live = workers.fleet(session).live
        for device in get_args(Device):
            queued = select(func.count(), func.min(Job.created_at)).where(Job.status == "queued", Job.device == device)
            length, oldest = session.exec(queued).one()
            depth.labels(device).set(length)
            age.labels(device).set((now(session) - oldest).total_seconds() if length else 0)
            slots.labels(device).set(sum(offer.default and offer.device == device for offer in live))

        lost = session.exec(select(func.sum(Job.lost_attempts))).one()
        gauge("lost_attempts", "Attempts of stored jobs that lost their worker.").set(lost or 0)
        stored = session.exec(select(func.sum(Blob.size))).one()
        gauge("stored_bytes", "Uploads and artifacts, before compression.").set(stored or 0)
    return result
