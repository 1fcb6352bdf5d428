"""Storing, labelling and deleting studies. Each takes the node's lock."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app import database
from app.audit import log as audit
from app.audit.tables import Topic
from app.blobs import Incoming
from app.fields import displayable
from app.node import Node
from app.node_state import take_lock
from app.problems import found
from app.studies import cohorts, strays
from app.studies.states import Verdict
from app.studies.tables import Labelling, Study
from ml import folders
from ml.dataset import forget_cached
from ml.film import Facts, Film
from ml.patients import patient_from_file_name, patient_key

_ALIKE = (
    select(Study)
    .where(Study.pixel_digest.in_(bindparam("pixels", expanding=True)))
    .order_by(Study.added_at)
)


@dataclass(frozen=True)
class Arrival:
    """A file that has been decoded, with what its sender said of it. Close it when done."""

    file: Incoming
    pixel_digest: str
    facts: Facts
    path: PurePath
    stated_patient: str | None
    imported: bool

    @classmethod
    def of(
        cls,
        node: Node,
        content: bytes,
        film: Film,
        path: PurePath,
        stated_patient: str | None,
        imported: bool = False,
    ) -> "Arrival":
        """It keeps neither the content nor the film in memory."""
        pixel_digest = film.pixel_digest()
        file = Incoming(node.images, content)
        return cls(file, pixel_digest, film.facts, path, stated_patient, imported)

    def close(self) -> None:
        self.file.close()

    @property
    def file_name(self) -> str:
        return displayable(self.path.name, 255) or "unnamed"

    @property
    def own_patient_id(self) -> str | None:
        return self.facts.patient_id or patient_from_file_name(self.file_name)

    @property
    def patient_id(self) -> str | None:
        return self.stated_patient or self.own_patient_id


def get(session: Session, study_id: str) -> Study:
    return found(session.get(Study, study_id), "study")


def view(session: Session, study_id: str) -> Study:
    """The study, for showing any part of it to someone."""
    study = get(session, study_id)
    audit.record_view(session, "viewed study", study_id)
    return study


def store(session: Session, node: Node, arrivals: Sequence[Arrival]) -> list[Study]:
    """The study of each. The same pixels are one study, unless they come under two patient ids."""
    for arrival in arrivals:
        arrival.file.sync()
    take_lock(session)
    alike: dict[str, list[Study]] = {arrival.pixel_digest: [] for arrival in arrivals}
    for study in session.scalars(_ALIKE, {"pixels": list(alike)}):
        alike[study.pixel_digest].append(study)
    return [_store(session, node, each, alike[each.pixel_digest]) for each in arrivals]


def _store(session: Session, node: Node, arrival: Arrival, alike: list[Study]) -> Study:
    study = _already_here(alike, arrival)
    if study is None:
        digest = strays.admit(session, node, arrival.file)
        study = Study.new(digest, arrival.pixel_digest, arrival.file_name)
        session.add(study)
        alike.append(study)
    elif study.digest not in node.images:  # Lost from the disk, and mended by sending it again.
        forget_cached(node.image_cache, study.digest)
        study.digest = strays.admit(session, node, arrival.file)

    named = arrival.patient_id if study.patient is None else arrival.stated_patient
    if named and patient_key(named) != study.patient:
        cohorts.withdraw(session, study)
        study.patient_id, study.patient = named, patient_key(named)
    study.patient_name = study.patient_name or arrival.facts.patient_name
    study.taken_on = study.taken_on or arrival.facts.taken_on
    study.from_test_folder |= folders.is_held_out(arrival.path)
    names = [study.patient_id, study.patient_name, study.file_name, arrival.file_name]
    study.search_text = searchable("\n".join(dict.fromkeys(filter(None, names))))
    _flag_twins(session, alike)
    return study


def searchable(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _already_here(alike: list[Study], arrival: Arrival) -> Study | None:
    if not alike:
        return None
    patient = arrival.patient_id and patient_key(arrival.patient_id)
    matches = [study for study in alike if study.patient == patient]
    matches += [study for study in alike if None in (patient, study.patient)]
    same_file = [study for study in alike if study.digest == arrival.file.digest]
    if arrival.facts.patient_id and not arrival.stated_patient:
        matches += same_file  # Its DICOM id was overruled when it first came.
    elif arrival.imported and arrival.stated_patient and arrival.own_patient_id:
        # It came under its own id, and a table overrules that now.
        matches += [
            each for each in same_file if each.patient == patient_key(arrival.own_patient_id)
        ]
    return next(iter(matches), None)


def _flag_twins(session: Session, alike: list[Study]) -> None:
    # Pixels that have trained must not validate, whichever of their studies is left.
    last_round = max(filter(None, (study.last_round for study in alike)), default=None)
    for study in alike:
        study.two_patients, study.last_round = len(alike) > 1, last_round
        cohorts.place(session, study)


def twins(session: Session, study: Study) -> list[Study]:
    alike = session.scalars(_ALIKE, {"pixels": [study.pixel_digest]})
    return [other for other in alike if other is not study]


def label(
    session: Session, study_id: str, verdict: Verdict, by: str, imported: bool = False
) -> Study:
    take_lock(session)
    study = get(session, study_id)
    if study.verdict != verdict:
        cohorts.withdraw(session, study)
    study.verdict, study.disputed = verdict, False
    study.labels.insert(0, Labelling(label=verdict, imported=imported, labelled_by=by))
    cohorts.place(session, study)
    action = "imported label" if imported else "labelled study"
    audit.record(session, Topic.STUDY, action, study_id, {"label": verdict})
    return study


def dispute(session: Session, study: Study, disputed: bool) -> None:
    """Imports that disagree leave it unused. One that agrees again, or a reader, settles it."""
    study.disputed = disputed and study.labels[0].imported
    cohorts.place(session, study)


def delete(node: Node, study_id: str, by: str) -> None:
    """The files go before the commit: after a crash the study is still listed, to delete again."""
    with node.transaction(by) as session:
        take_lock(session)
        study = get(session, study_id)
        others = twins(session, study)
        cohorts.withdraw(session, study)
        session.delete(study)
        _flag_twins(session, others)
        audit.record(session, Topic.STUDY, "deleted study", study_id)
        session.flush()
        if all(other.digest != study.digest for other in others):
            node.images.path(study.digest).unlink(missing_ok=True)
            forget_cached(node.image_cache, study.digest)
    database.empty_log(node.engine)
