"""The node's lock, which puts transactions in one order across threads and processes.

It is an update of the one row in `node_lock`, so it works alike in SQLite and PostgreSQL, and it
is released when the transaction ends.
"""

from sqlalchemy import text
from sqlalchemy.orm import Session

_TOUCH = text("UPDATE node_lock SET id = id")
_HOLDER = "lock_holder"


def hold_lock(session: Session) -> None:
    """Wait for the lock, unless this transaction has it already."""
    connection = session.connection()
    if session.info.get(_HOLDER) is not session.get_transaction():
        connection.execute(_TOUCH)
        session.info[_HOLDER] = session.get_transaction()


def take_lock(session: Session) -> None:
    """Wait for the lock, and forget the rows read so far, which may have changed meanwhile."""
    hold_lock(session)
    session.flush()
    session.expire_all()
