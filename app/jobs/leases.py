"""Which jobs are wanted, and which of them need a task sent."""

from datetime import timedelta

from sqlalchemy import case, delete, select, update
from sqlalchemy.orm import Session

from app.core.database import Json, now
from app.core.lock import take_lock
from app.jobs.tables import Job, JobKind, JobState, Slot

LEASE = timedelta(seconds=20)
MAX_CRASHES = 3


def current(session: Session, slot: Slot) -> Job | None:
    return session.scalar(select(Job).where(Job.slot == slot))


def want(session: Session, slot: Slot, kind: JobKind, round_number: int, order: Json) -> Job:
    """The slot's job for this work. Any other job in the slot is cancelled."""
    job = current(session, slot)
    if job is None or (job.kind, job.round_number, job.order) != (kind, round_number, order):
        cancel(session, slot)
        job = Job(slot=slot, kind=kind, round_number=round_number, order=order)
        session.add(job)
        session.flush()
    return job


def cancel(session: Session, slot: Slot) -> None:
    session.execute(delete(Job).where(Job.slot == slot))


def take_due(session: Session) -> list[Job]:
    """Jobs that are new, or whose task or worker was lost. Each is due again after a lease."""
    # Whoever creates a job wakes this loop before committing, so wait for their lock.
    take_lock(session)
    lapsed = update(Job).where(Job.lease_until <= now())
    got_further = Job.progress > Job.furthest
    session.execute(
        lapsed.where(Job.state == JobState.RUNNING).values(
            state=JobState.QUEUED,
            crashes=case((got_further, 1), else_=Job.crashes + 1),
            furthest=case((got_further, Job.progress), else_=Job.furthest),
            progress=0,
        )
    )
    waiting = lapsed.where(Job.state == JobState.QUEUED)
    session.execute(
        waiting.where(Job.crashes >= MAX_CRASHES).values(
            state=JobState.FAILED,
            error=f"The worker died {MAX_CRASHES} times. It may be short of memory.",
        )
    )
    return list(session.scalars(waiting.values(lease_until=now() + LEASE).returning(Job)))
