import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid

from ml.imaging import decoding
from ml.labels import Label
from ml.refusals import NotFrontalChest, RefusedImage, TooLarge, Unreadable
from ml.scope.tags import objection
from tests.support import films

FILM = films.pixels(Label.PNEUMONIA)
FILM[0, :2] = 0, 255
DEEP = FILM.astype(np.uint16) * 16
SIGNED = DEEP.astype(np.int16) - 2000


def dicom(values=DEEP, *encoding, **tags):
    return films.dicom(values, *encoding, **tags)


def table(values, bits):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(values), 0, bits])
    item.add_new("LUTData", "OW", values.astype("<u2").tobytes())
    return [item]


JPEG = imagecodecs.jpeg8_encode(FILM, level=99)
J2K = imagecodecs.jpeg2k_encode(SIGNED, codecformat="j2k", reversible=True)
YBR = np.dstack([FILM, *[np.full_like(FILM, 128)] * 2])
WINDOW = {"WindowCenter": [2040.5, 10], "WindowWidth": [4081, 20]}
ENCODINGS = {
    "no window": dicom(),
    "implicit": dicom(syntax=uid.ImplicitVRLittleEndian, **WINDOW),
    "empty window": dicom(WindowCenter="", WindowWidth=""),
    "exact window": dicom(
        WindowCenter=0.5,
        WindowWidth=1,
        VOILUTFunction="LINEAR_EXACT",
        RescaleSlope=0.000245,
        RescaleIntercept=0,
    ),
    "monochrome1": dicom(4080 - DEEP, photometric="MONOCHROME1", **WINDOW),
    "inverted once": dicom(4080 - DEEP, photometric="MONOCHROME1", PresentationLUTShape="INVERSE"),
    "negative slope": dicom(4080 - DEEP, RescaleSlope=-1, RescaleIntercept=4080, **WINDOW),
    "modality lut": dicom(255 - FILM, ModalityLUTSequence=table(np.arange(255, -1, -1) * 16, 16)),
    "voi lut": dicom(VOILUTSequence=table(np.arange(4096) * 16, 16), WindowCenter=9, WindowWidth=9),
    "rgb": dicom(np.stack([FILM] * 3, axis=2), photometric="RGB", **WINDOW),
    "voi lut of 12 bits in 16": dicom(VOILUTSequence=table(np.arange(4096), 16)),
    "voi lut of 8 bits": dicom(VOILUTSequence=table(np.arange(4096) // 16, 8)),
    "empty tags": dicom(RescaleSlope="", RescaleIntercept="", VOILUTSequence=[Dataset()]),
    "no slope": dicom(RescaleSlope=0, RescaleIntercept=0),
    "decimal comma": dicom(**WINDOW).replace(b"2040.5", b"2040,5"),
    "ybr jpeg-ls": dicom(YBR, uid.JPEGLSLossless, imagecodecs.jpegls_encode(YBR), "YBR_FULL"),
    "unused bits": dicom(
        DEEP,
        uid.JPEGLosslessSV1,
        imagecodecs.jpeg8_encode(DEEP | DEEP.T << 8, lossless=True, bitspersample=16),
    ),
    "rle": dicom(syntax=uid.RLELossless),
    "jpeg": dicom(FILM, uid.JPEGBaseline8Bit, JPEG),
    "12-bit jpeg": dicom(
        DEEP, uid.JPEGExtended12Bit, imagecodecs.jpeg8_encode(DEEP, level=99, bitspersample=12)
    ),
    "lossless jpeg": dicom(
        DEEP, uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=12)
    ),
    "signed jpeg-ls": dicom(
        SIGNED, uid.JPEGLSLossless, imagecodecs.jpegls_encode(SIGNED.view(np.uint16))
    ),
    "signed jpeg 2000": dicom(SIGNED, uid.JPEG2000Lossless, J2K),
}


def difference(content, expected):
    return np.abs(np.array(decoding.decode(content).picture, int) - expected).mean()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_picture(encoding):
    assert difference(ENCODINGS[encoding], FILM) < 1


def test_a_sigmoid_window_follows_the_standards_formula():
    content = dicom(WindowCenter=2000, WindowWidth=1500, VOILUTFunction="SIGMOID")

    assert difference(content, 255 / (1 + np.exp(-4 * (DEEP - 2000.0) / 1500))) < 0.5


def test_padding_is_black_and_does_not_set_the_range():
    stored, expected = 4080 - DEEP, FILM.copy()
    stored, expected[-8:] = stored // 2 + 1000, 0
    stored[-8:] = 0

    content = dicom(
        stored, photometric="MONOCHROME1", syntax=uid.ImplicitVRLittleEndian, PixelPaddingValue=0
    )
    assert difference(content, expected) < 1


REFUSALS = {
    "modality is CT": (dicom(Modality="CT"), NotFrontalChest),
    "view is LL": (dicom(ViewPosition="LL"), NotFrontalChest),
    "several frames": (dicom(np.stack([DEEP, DEEP])), Unreadable),
    "megapixels": (dicom(Rows=9000, Columns=9000), TooLarge),
    "holds no image": (dicom()[:400], Unreadable),
    "truncated or damaged": (dicom()[:-500], Unreadable),
    "image is truncated": (dicom(FILM, uid.JPEGBaseline8Bit, JPEG[:-500]), Unreadable),
    "Deflated": (dicom(syntax=uid.DeflatedExplicitVRLittleEndian), Unreadable),
    "MPEG": (dicom(FILM, uid.MPEG2MPML, b"video!"), Unreadable),
    "not the size that its tags state": (
        dicom(FILM, uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode(np.tile(FILM, (4, 4)))),
        Unreadable,
    ),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause):
    content, refusal = REFUSALS[cause]

    def check():
        film = decoding.decode(content)
        film.check_plausible()
        if by_tags := objection(film.metadata.modality, film.metadata.view):
            raise by_tags

    with pytest.raises(refusal, match=cause):
        check()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "encoding", ["voi lut", "rle", "lossless jpeg", "signed jpeg-ls", "signed jpeg 2000"]
)
@given(damage=st.dictionaries(st.integers(132, 900), st.integers(0, 255), max_size=4))
def test_damage_gives_a_film_or_a_refusal(encoding, damage):
    content = bytes(damage.get(place, byte) for place, byte in enumerate(ENCODINGS[encoding]))

    try:
        decoded = decoding.decode(content)
    except RefusedImage:
        return
    assert decoded.picture.mode == "L"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("tags", "age"),
    [
        ({"PatientAge": "004Y"}, 4),
        ({"PatientAge": "018M"}, 1.5),
        ({"PatientAge": "62"}, 62),
        ({"PatientAge": "999Y"}, None),
        ({"PatientBirthDate": "20180602", "StudyDate": "20240601"}, 5),
        ({"PatientAge": "", "PatientBirthDate": "", "StudyDate": "20240601"}, None),
    ],
)
def test_the_patients_age(tags, age):
    assert decoding.decode(dicom(**tags)).metadata.age_years == age


@pytest.mark.parametrize(
    ("written", "shown"),
    [("Test^Änna^B^^", ("Test, Änna B",)), ("=山田^太郎", ("山田, 太郎",)), ("^^^", ())],
)
def test_the_patients_name_and_id(written, shown):
    content = dicom(SpecificCharacterSet="ISO_IR 192", PatientName=written, PatientID=" MRN-7 ")
    facts = decoding.decode(content).metadata

    assert (facts.patient_names, facts.patient_id) == (shown, "MRN-7")


def test_one_real_film_agrees_in_two_codecs_and_its_mistagged_copy_is_its_negative(real_images):
    def picture(name):
        return np.array(
            decoding.decode((real_images / "field-files" / name).read_bytes()).picture, int
        )

    philips = [picture(f"frontal_cr_philips_mono1_{codec}.dcm") for codec in ("j2k", "jpegls")]
    both = picture("frontal_cr_siim_jpeg.dcm") + picture("odd_chest_wrong_mono1_tag.dcm")

    assert np.abs(philips[0] - philips[1]).mean() < 2
    assert (both == 255).all()
