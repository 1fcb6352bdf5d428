"""The shipped scope check, by pixels alone, on patients that it was not fitted on."""

import csv
import hashlib

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from sklearn.datasets import load_sample_images

from ml import folders
from ml.imaging.decoding import decode, network_input
from ml.imaging.film import Film
from ml.patients import Split, patient_from_file_name, split_of
from ml.refusals import NotFrontalChest
from ml.scope.age_bands import AgeBand
from ml.scope.ood_detector import INPUT_SIZE, OodDetector, shipped_tensors
from ml.scope.populations import centre_of
from tests.support.films import TURNED_OR_INVERTED

CHANGES = {
    "none": lambda film: film,
    "cropped": lambda film: ImageOps.crop(film, 20),
    "brighter": lambda film: film.point(lambda level: 255 * (level / 255) ** 0.6),
    "sharpened": lambda film: film.filter(ImageFilter.UnsharpMask(2, 150, 0)),
    "resampled": lambda film: film.resize((112, 112)),
    "bordered": lambda film: ImageOps.expand(film, 22),
}
each_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


@pytest.fixture(scope="module")
def detector():
    return OodDetector()


@pytest.fixture(scope="module")
def films(real_images):
    def held_back(table):
        rows = csv.DictReader((real_images / table).read_text().splitlines())
        return [row for row in rows if split_of(row["patient"]) != Split.TRAINING]

    kermany = sorted(folders.files_under(real_images / "kermany-224/train"))
    children = [f for f in kermany if split_of(patient_from_file_name(f.name)) != Split.TRAINING]
    rsna, images = held_back("rsna-224/train/labels.csv"), real_images / "rsna-224/train/images"
    hannover = held_back("hannover-224/patients.csv")
    files = {
        "children": children[::25],
        "adults": [images / row["file"] for row in rsna if int(row["age"]) >= 18][::25],
        "other children": [images / row["file"] for row in rsna if int(row["age"]) < 6],
        "other adults": [
            *(real_images / "hannover-224/images" / row["file"] for row in hannover),
            *(real_images / "field-files").glob("frontal_*"),
        ],
    }
    return {name: [picture_of(file) for file in some] for name, some in files.items()}


def picture_of(file):
    return decode(file.read_bytes()).reduced


def pixels_of(picture):
    return network_input(Film(picture.convert("L")), INPUT_SIZE)


def refusal(detector, picture):
    try:
        detector.check_frontal(detector.point(pixels_of(picture)))
    except NotFrontalChest as error:
        return str(error)
    return None


def ages(detector, pictures):
    return [detector.apparent_age(detector.point(pixels_of(each))) for each in pictures]


@pytest.mark.parametrize(
    ("years", "band"),
    [
        (0, AgeBand.INFANT),
        (0.99, AgeBand.INFANT),
        (1, AgeBand.YOUNG_CHILD),
        (5.99, AgeBand.YOUNG_CHILD),
        (6, AgeBand.OLDER_CHILD),
        (17.99, AgeBand.OLDER_CHILD),
        (18, AgeBand.ADULT),
        (130, AgeBand.ADULT),
    ],
)
def test_a_band_holds_completed_years(years, band):
    assert AgeBand.of(years) == band
    assert band.ages[0] <= int(years) <= band.ages[1]


def test_the_tensors_behind_stored_centres_never_change():
    frozen = [
        tensor.tobytes()
        for name, tensor in sorted(shipped_tensors().items())
        if not name.startswith(("kind.", "age.", "spread."))
    ]

    assert hashlib.sha256(b"".join(frozen)).hexdigest().startswith("6bed0ffce0636258")


@each_change
def test_chests_pass_and_are_near_another_hospitals_centre(detector, films, change):
    for group in ("children", "adults"):
        centre = centre_of([detector.point(pixels_of(each)) for each in films[group]])
        for film in map(change, films[group] + films[f"other {group}"]):
            assert refusal(detector, film) is None
            assert detector.is_near(detector.point(pixels_of(film)), centre)


@each_change
def test_young_children_are_told_from_adults(detector, films, change):
    assert set(ages(detector, map(change, films["children"]))) == {AgeBand.YOUNG_CHILD}
    assert AgeBand.YOUNG_CHILD not in ages(detector, map(change, films["adults"]))


def test_age_is_told_and_not_the_hospital(detector, films):
    children = ages(detector, films["other children"])

    assert children.count(AgeBand.YOUNG_CHILD) > len(children) / 2
    assert set(ages(detector, films["other adults"])) == {AgeBand.ADULT}


@pytest.mark.parametrize(("spoil", "cause"), TURNED_OR_INVERTED)
def test_a_turned_or_inverted_film_is_refused_and_told_why(detector, films, spoil, cause):
    refusals = [refusal(detector, spoil(film)) for some in films.values() for film in some]

    assert all(refusals)
    assert sum(cause in each for each in refusals) >= 0.95 * len(refusals)


def test_other_views_and_body_parts_are_refused(detector, real_images):
    pictures = [
        picture_of(file)
        for kind in ("lateral_", "other_ct", "xray_", "odd_chest_wrong_mono1")
        for file in (real_images / "field-files").glob(f"{kind}*")
    ]

    assert len(pictures) == 11
    assert all(refusal(detector, change(each)) for each in pictures for change in CHANGES.values())


def test_noise_blanks_and_photographs_are_refused_with_no_advice_to_turn_them(detector):
    random = np.random.default_rng(0)
    grains = (random.integers(0, 256, (side, side), np.uint8) for side in (3, 8, 32, 256))
    pictures = [Image.fromarray(grain).resize((256, 256)) for grain in grains]
    pictures += [Image.linear_gradient("L"), Image.radial_gradient("L")]
    pictures += [Image.new("L", (256, 256), shade) for shade in (0, 128, 255)]
    pictures += map(Image.fromarray, load_sample_images().images)

    assert all("kind of picture" in refusal(detector, picture) for picture in pictures)


def test_a_photograph_is_near_no_chests(detector, films):
    centre = centre_of([detector.point(pixels_of(each)) for each in films["adults"]])

    for photograph in map(Image.fromarray, load_sample_images().images):
        assert not detector.is_near(detector.point(pixels_of(photograph)), centre)
