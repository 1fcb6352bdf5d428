"""A decoded X-ray, and the limits on one."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

import numpy as np
from PIL import Image

from ml.imaging import colour, memory
from ml.refusals import NotFrontalChest, TooLarge, Unreadable
from ml.scope.tags import Rendition

MAX_FILE_BYTES = 100_000_000
MAX_PIXELS = 80_000_000
MIN_SIDE = 64
USUAL_SIDE = 224
OVERVIEW_SIDE = 336
"""A large film is first halved, as often as leaves its sides at least this long."""
FILE_TOO_LARGE = f"The file is larger than {MAX_FILE_BYTES // 1_000_000} MB."
TOO_MANY_PIXELS = f"The image has more than {MAX_PIXELS // 1_000_000} megapixels."
SEVERAL_FRAMES = "The file holds several frames. Send one image per file."


@dataclass(frozen=True)
class DicomMetadata:
    """What a DICOM's tags say. Often wrong, they can refuse an image but never admit one."""

    modality: str | None = None
    view: str | None = None
    body_part: str | None = None
    rendition: Rendition | None = None
    machine: str | None = None
    """The X-ray machine: its maker, model, station name and serial number."""
    patient_id: str | None = None
    issuer: str | None = None
    """Who gave out the patient's id."""
    patient_names: tuple[str, ...] = ()
    """The name's spellings: alphabetic, ideographic and phonetic, as far as they are given."""
    age_years: float | None = None
    taken_on: date | None = None
    accession_number: str | None = None
    study_instance_uid: str | None = None
    series_instance_uid: str | None = None
    sop_instance_uid: str | None = None


@dataclass(frozen=True)
class Overview:
    """A large grey DICOM at a fraction of its size. It is the same in each lossless syntax."""

    picture: Image.Image
    digest: str
    """Also of the stored values at their full depth, so that it tells near copies apart."""


@dataclass(frozen=True)
class Film:
    picture: Image.Image
    """As a viewer would show it: upright, in 8-bit grey."""
    metadata: DicomMetadata | None = None
    """None for a plain picture."""
    rendition: Rendition | None = None
    """By its tags and its colours. None for a plain grey picture, which says nothing of it."""
    overview: Overview | None = None
    is_whole: bool = True
    """If not, `picture` is only the overview."""
    reduced: Image.Image = field(init=False)
    """At the usual input size, if it is larger. Smaller inputs come from this at little cost."""

    def __post_init__(self) -> None:
        reduced = self.overview.picture if self.overview else self.picture
        if min(reduced.size) > USUAL_SIDE:
            reduced = reduced.resize((USUAL_SIDE,) * 2, Image.Resampling.BICUBIC, reducing_gap=1.5)
        object.__setattr__(self, "reduced", reduced)

    @classmethod
    def of(
        cls,
        picture: Image.Image,
        metadata: DicomMetadata | None = None,
        overview: Overview | None = None,
    ) -> "Film":
        """From an upright picture, which may still be in colour."""
        rendition = metadata.rendition if metadata else None
        if rendition in (None, Rendition.FILM) and colour.is_overlaid(picture):
            is_capture = metadata and metadata.modality in (None, "OT", "SC")
            rendition = Rendition.RESULT if is_capture else Rendition.COLOURED
        grey = picture if picture.mode == "L" else picture.convert("L")
        return cls(grey, metadata, rendition, overview)

    def pixel_digest(self) -> str:
        """The same for every lossless encoding of one picture."""
        assert self.is_whole, "It was decoded quickly."
        (width, height), digest = (
            self.picture.size,
            hashlib.sha256(repr(self.picture.size).encode()),
        )
        for rows in memory.strips(height, width // 16 + 1):
            digest.update(rows_of(self.picture, rows).tobytes())
        return digest.hexdigest()

    def check_plausible(self) -> None:
        """Raises where it takes no network to see that this is no frontal radiograph."""
        (width, height), (darkest, brightest) = self.picture.size, self.reduced.getextrema()
        if darkest == brightest:
            raise NotFrontalChest("The image is blank.")
        if min(width, height) < MIN_SIDE:
            size = f"{width} by {height} pixels"
            raise NotFrontalChest(f"It is {size}, and each side needs at least {MIN_SIDE}.")


def check_dimensions(width: int, height: int) -> None:
    """Call it with the header's figures, before decoding."""
    if width * height > MAX_PIXELS:
        raise TooLarge(TOO_MANY_PIXELS)
    if not width * height:
        raise Unreadable("The image has no pixels.")


def rows_of(picture: Image.Image, rows: slice) -> Image.Image:
    return picture.crop((0, rows.start, picture.width, rows.stop))


def picture_of(values: np.ndarray) -> Image.Image:
    if values.dtype == np.uint8:
        return Image.fromarray(values)
    height, width = values.shape[:2]
    return stretched_picture(height, width, lambda rows: colour.luma(values[rows]))


def stretched_picture(
    height: int, width: int, grey_of: Callable[[slice], np.ndarray]
) -> Image.Image:
    """For values of more than 8 bits, whose headers rarely say which bits are used."""
    ends = np.array([(g.min(), g.max()) for g in map(grey_of, memory.strips(height, width))])
    if not np.isfinite(ends).all():
        raise Unreadable("The image holds values that are not numbers.")
    low, high = ends.min(), ends.max()
    return Image.fromarray(
        memory.by_strips(height, width, lambda r: grey_levels(stretched(grey_of(r), low, high)))
    )


def stretched(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.asarray((values - low) / (high - low or 1))


def grey_levels(brightness: np.ndarray) -> np.ndarray:
    return np.asarray((brightness.clip(0, 1) * 255).round().astype(np.uint8))
