"""The labelled films that may judge a version, each with its measurement."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import joinedload, selectinload

from app.core.node import Node
from app.models.measuring import Measurement
from app.models.serving import Known
from app.models.version import ModelVersion
from app.studies import measurements
from app.studies.tables import Image, Study
from app.validation.training_history import TrainingHistory
from ml.labels import Finding
from ml.progress import Progress, ignore_progress


class Source(StrEnum):
    ALL = "all"
    READERS = "readers"
    """Studies whose latest label is a reader's."""
    VALIDATION_SET = "validation_set"
    """Those that were added for validation only."""


@dataclass(frozen=True, eq=False)
class LabelledFilm:
    name: str
    patient: str
    """A film with no known patient counts as one of its own."""
    finding: Finding
    known: Known
    study_id: str | None = None


@dataclass(frozen=True)
class Case:
    film: LabelledFilm
    measured: Measurement

    @property
    def log_odds(self) -> float:
        assert self.measured.log_odds is not None
        return self.measured.log_odds


@dataclass
class Sample:
    cases: list[Case] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """By reason."""


@dataclass(frozen=True)
class StoredFilms:
    films: list[tuple[str, LabelledFilm]]
    """Each after its file's digest."""
    left_out: Counter[str]

    @classmethod
    def to_judge(
        cls, node: Node, versions: Iterable[ModelVersion], source: Source = Source.ALL
    ) -> "StoredFilms":
        """Those that none of the versions has trained on."""
        of_study = selectinload(Study.images), selectinload(Study.labels)
        labelled = select(Image).where(Image.verdict.in_(list(Finding))).order_by(Image.added_at)
        films, left_out = [], Counter[str]()
        with node.transaction() as session:
            histories = [TrainingHistory(session, version) for version in versions]
            for image in session.scalars(
                labelled.options(joinedload(Image.study).options(*of_study))
            ):
                study = image.study
                if not _is_from(study, source) or (study.images[1:] and not image.may_be_frontal):
                    continue
                if study.two_patients or study.disputed:
                    left_out["flagged"] += 1
                elif any(each.includes(image.pixel_digest, study.patient) for each in histories):
                    left_out["trained_on"] += 1
                else:
                    who, finding = study.patient or study.id, Finding(str(image.verdict))
                    film = LabelledFilm(image.file_name, who, finding, image.known, study.id)
                    films.append((image.digest, film))
        return cls(films, left_out)

    def unmeasured(self, node: Node, version: ModelVersion) -> int:
        return sum(not measurements.is_cached(node, version, digest) for digest, _ in self.films)

    def measured(
        self, node: Node, version: ModelVersion, progress: Progress = ignore_progress
    ) -> Sample:
        found = measurements.of_stored(
            node, version, [digest for digest, _ in self.films], progress
        )
        cases = [
            Case(film, each) for (_, film), each in zip(self.films, found, strict=True) if each
        ]
        return Sample(cases, self.left_out + Counter(unreadable=len(found) - len(cases)))


def _is_from(study: Study, source: Source) -> bool:
    if source == Source.READERS:
        return not study.labels[0].imported
    return source == Source.ALL or study.validation_only
