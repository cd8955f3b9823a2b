"""Deletes a job, at a user's word or by retention."""

from sqlmodel import Session, select

from torchrepro_server.store import bug_links
from torchrepro_server.store.tables import Job


def delete(session: Session, job: Job) -> None:
    """With the jobs of its further faults, which hold its upload too."""
    for own in [*session.exec(select(Job).where(Job.part_of == job.id).with_for_update()), job]:
        bug_links.job_deleted(session, own)
        session.flush()
        session.delete(own)
