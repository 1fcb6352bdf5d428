"""Keeping the daily counts true: a day's are deleted with any change to one of its studies."""

from sqlalchemy import bindparam, delete
from sqlalchemy.orm import Session

from app.studies.tables import CountedDay, Study

_FORGET = delete(CountedDay).where(CountedDay.day == bindparam("changed"))


def forget(session: Session, study: Study) -> None:
    """It needs the node's lock. `app.monitoring` counts those days again."""
    days = {each.made_at.date() for image in study.images for each in image.predictions}
    if days:  # On the connection, since the session would flush, and a batch shares one flush.
        session.connection().execute(_FORGET, [{"changed": day} for day in days])
