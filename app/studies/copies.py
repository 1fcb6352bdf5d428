"""Bringing a large DICOM together with its copies, once the digest of its pixels is known."""

from itertools import combinations

from sqlalchemy.orm import Session

from app.studies import filing, labelling, prediction, records
from app.studies.tables import Image


def settle(session: Session, overview_digest: str, pixel_digest: str) -> list[str]:
    """Give the pixels' digest to the images that have only the overview's. It needs the lock.

    Returns the images that must be scored again, having learnt an age or a view from a copy.
    """
    if not (unmatched := records.same_pixels(session, overview_digest)):
        return []
    for image in unmatched:
        image.pixel_digest, image.unmatched = pixel_digest, False
    session.flush()
    alike = records.same_pixels(session, pixel_digest)
    for earlier, later in combinations(alike, 2):
        _join(session, earlier, later)
    records.flag_twins(session, alike)
    studies = {image.study for image in alike if len(alike) > 1}
    return [each for study in studies for each in prediction.outdated(study, None)]


def _join(session: Session, earlier: Image, later: Image) -> None:
    """As if they had been known for one image. Studies that cannot be merged are flagged."""
    _share_tags(earlier, later)
    if earlier.study is not later.study:
        filing.merge(session, earlier.study, later.study)
        session.flush()
    if earlier.study is later.study and not (earlier.is_copy or later.is_copy):
        # One with a verdict may be in a round already, and so keeps its place.
        copy, original = sorted((later, earlier), key=lambda e: (bool(e.verdict), e.is_dicom))
        copy.is_copy = True
        if original.verdict:
            labelling.give(session, original.study, [copy], original.verdict)


def _share_tags(one: Image, other: Image) -> None:
    """A view or an age that rules the pixels out does so in any format."""
    for name in records.OF_THE_PIXELS:
        for image, twin in ((one, other), (other, one)):
            if getattr(image, name) is None:
                setattr(image, name, getattr(twin, name))
    for image in (one, other):
        image.frontal_chest &= not image.known.is_ruled_out
