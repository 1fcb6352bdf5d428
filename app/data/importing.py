"""Adding labelled images to this hospital's data. Adding a file again changes nothing."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import PurePath, PurePosixPath

from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.data import planning
from app.data.outcomes import ImportStatus, Outcome, skipped
from app.data.planning import Wanted
from app.data.sources import Source
from app.models import cores, serving
from app.node import Node
from app.studies import archive
from app.studies.archive import Arrival
from app.studies.states import Verdict
from ml import imaging
from ml.refusals import RefusedImage


def import_all(node: Node, source: Source, by: Caller) -> Iterator[Outcome]:
    """Each image is committed by itself, so an interrupted import keeps what it had added."""
    for step in planning.plan(source.paths, source.read):
        yield step if isinstance(step, Outcome) else import_image(node, step, source.read, by)


def import_image(
    node: Node, wanted: Wanted, read: Callable[[PurePath], bytes], by: Caller
) -> Outcome:
    path = PurePosixPath(wanted.path)
    with cores.holding_a_film():
        try:
            content = read(path)
            film = imaging.decode(content)
            serving.frontal_chest(node, film)
        except RefusedImage as refusal:
            return skipped(path, str(refusal))
        arrival = Arrival.of(node, content, film, path, wanted.patient, imported=True)
        with closing(arrival), node.transaction(by.actor) as session:
            status, detail = _add(session, node, arrival, Verdict(wanted.label), by)
    return Outcome(path=wanted.path, status=status, detail=detail)


def _add(
    session: Session, node: Node, arrival: Arrival, verdict: Verdict, by: Caller
) -> tuple[ImportStatus, str | None]:
    [study] = archive.store(session, node, [arrival])
    if not study.frontal_chest:
        detail = (
            "It came before as not a frontal chest X-ray. If that was wrong, delete that study."
        )
        return ImportStatus.SKIPPED, detail
    if study.verdict:
        archive.dispute(session, study, study.verdict != verdict)
        if study.verdict == verdict:
            return ImportStatus.DUPLICATE, f"It is already here, as {study.file_name}."
        upshot = "It is not used until that is settled" if study.disputed else "A reader said so"
        detail = f"It is already here as {study.verdict} ({study.file_name}). {upshot}."
        return ImportStatus.CONFLICT, detail
    if study.from_test_folder:
        return ImportStatus.HELD_OUT, "The same image came from a test folder."
    archive.label(session, study.id, verdict, by.name, imported=True)
    if study.two_patients:
        other = archive.twins(session, study)[0].file_name
        detail = f"{other} has the same pixels under another patient id. Neither is used."
        return ImportStatus.FLAGGED, detail
    return ImportStatus.ADDED, None
