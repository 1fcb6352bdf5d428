"""The list of erased patients, by which an import warns and a restore erases them again.

A copy of it lies beside the database, so that it outlives a database that is put back in time.
"""

import hmac
from collections.abc import Sequence

from pydantic import BaseModel, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.credentials import new_secret
from app.core.errors import InvalidInput
from app.core.node import Node
from app.studies.tables import Erasure, new_id
from ml.files import write_atomically
from ml.patients import patient_key

ONLY_ISSUER = "*"
"""Listed when no issuer was known. It stands for whichever one a backup has the id from."""
WARNING = "This patient was erased from this node. Erase them again, unless they may now be kept."


class ListedErasure(BaseModel, from_attributes=True):
    id: str
    key: str
    patient: str
    issuer: str


class ErasureList(BaseModel):
    node: str
    erasures: list[ListedErasure]

    @classmethod
    def parse(cls, content: bytes) -> "ErasureList":
        try:
            return cls.model_validate_json(content)
        except ValidationError:
            raise InvalidInput("unreadable", "The file is not a node's erasures.json.") from None


def fingerprint(key: str, identifier: str | None) -> str:
    return hmac.new(key.encode(), patient_key(identifier or "").encode(), "sha256").hexdigest()


def note(session: Session, node: Node, patient: str, issuers: set[str | None]) -> None:
    """It needs the node's lock. The copy is written first, so a crash cannot undo the erasure."""
    key = session.scalar(select(Erasure.key).limit(1)) or new_secret()
    hashes = {"key": key, "patient": fingerprint(key, patient)}
    session.add_all(Erasure(id=new_id(), issuer=fingerprint(key, e), **hashes) for e in issuers)
    save(node, whole_list(session, node).erasures)


def whole_list(session: Session, node: Node) -> ErasureList:
    rows = session.scalars(select(Erasure).order_by(Erasure.id))
    return ErasureList(node=node.id, erasures=[ListedErasure.model_validate(row) for row in rows])


def save(node: Node, erasures: Sequence[ListedErasure]) -> None:
    """Add them to the copy. It needs the node's lock."""
    by_id = {each.id: each for each in (*_saved(node), *erasures)}
    listed = ErasureList(node=node.id, erasures=[by_id[each] for each in sorted(by_id)])
    write_atomically(node.erasures, listed.model_dump_json().encode())


def not_carried_out(session: Session, node: Node) -> list[ListedErasure]:
    """Those in the copy that the database does not know of."""
    known = set(session.scalars(select(Erasure.id)))
    return [each for each in _saved(node) if each.id not in known]


def _saved(node: Node) -> list[ListedErasure]:
    if not node.erasures.exists():
        return []
    listed = ErasureList.parse(node.erasures.read_bytes())
    return listed.erasures if listed.node == node.id else []


def was_erased(session: Session, patient: str | None, issuer: str | None) -> bool:
    """An issuer that is missing on either side rules nobody out."""
    for key in session.scalars(select(Erasure.key).distinct()).all() if patient else []:
        alike = select(Erasure.id).filter_by(patient=fingerprint(key, patient))
        if issuer:
            alike = alike.where(Erasure.issuer.in_(fingerprint(key, e) for e in (issuer, None)))
        if session.scalar(alike.limit(1)):
            return True
    return False
