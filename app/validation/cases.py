"""The labelled films that may judge a version, each with its measurement."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from sqlalchemy import ColumnElement, func, select, true
from sqlalchemy.orm import aliased

from app.core.node import Node
from app.models.measuring import Measurement
from app.models.serving import Known
from app.models.version import ModelVersion
from app.studies import matching, measurements
from app.studies.image_rows import ImageRow
from app.studies.tables import Image, Labelling, Study
from app.validation.training_history import TrainingHistory
from ml.labels import Finding
from ml.progress import Progress, ignore_progress


class Source(StrEnum):
    ALL = "all"
    READERS = "readers"
    """Studies whose latest label is a reader's."""
    VALIDATION_SET = "validation_set"
    """Those that were added for validation only."""


_sibling = aliased(Image)
_SIBLINGS = select(_sibling.age_years).where(_sibling.study_id == Study.id, _sibling.id != Image.id)
_SIBLINGS_AGE = (
    _SIBLINGS.where(_sibling.age_years.is_not(None)).order_by(_sibling.added_at).limit(1)
)
_LABELLED = (
    select(
        *(Image.study_id, Image.digest, Image.pixel_digest, Image.file_name, Image.verdict),
        *(Image.modality, Image.view, Image.machine, Image.body_part, Image.rendition),
        *(Image.frontal_chest, Image.confirmed_frontal_by, Study.patient),
        func.coalesce(Image.age_years, _SIBLINGS_AGE.scalar_subquery(), Study.stated_age).label(
            "age_years"
        ),
        _SIBLINGS.exists().label("has_others"),
        (Study.two_patients | Study.disputed).label("is_flagged"),
    )
    .join(Study)
    .where(Image.verdict.in_(list(Finding)), ~Image.is_copy, ~Image.unmatched)
    .order_by(Image.added_at)
)
_NAMES = [str(column.key) for column in _LABELLED.selected_columns]
_LABELS = select(Labelling.imported).where(Labelling.study_id == Study.id)
_IS_FROM: dict[Source, ColumnElement[bool]] = {
    Source.ALL: true(),
    Source.READERS: ~_LABELS.order_by(Labelling.id.desc()).limit(1).scalar_subquery(),
    Source.VALIDATION_SET: Study.validation_only.expression,
}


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
        matching.match_all(node, Image.verdict.is_not(None))
        films, left_out = [], Counter[str]()
        with node.transaction() as session:
            histories = [TrainingHistory(session, version) for version in versions]
            rows = session.connection().execute(_LABELLED.where(_IS_FROM[source])).all()
        for row in rows:
            if (
                row.has_others
                and not row.frontal_chest
                and not ImageRow(_NAMES, row).may_be_frontal
            ):
                continue
            if row.is_flagged:
                left_out["flagged"] += 1
            elif any(each.includes(row.pixel_digest, row.patient) for each in histories):
                left_out["trained_on"] += 1
            else:
                who, known = row.patient or row.study_id, ImageRow(_NAMES, row).known
                film = LabelledFilm(row.file_name, who, Finding(row.verdict), known, row.study_id)
                films.append((row.digest, film))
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
