"""A large film gives one input, however it is stored and however much of it is decoded."""

import threading
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from ml.imaging import decoding, jpeg2000, memory, wavelet
from ml.refusals import TooLarge
from tests.support import films


def encoded(values, bits, **options):
    return bytes(
        imagecodecs.jpeg2k_encode(values, codecformat="J2K", bitspersample=bits, **options)
    )


@given(st.integers(64, 300), st.integers(64, 200), st.sampled_from([8, 12, 16]), st.booleans())
def test_halving_gives_what_a_lossless_jpeg_2000_holds(height, width, bits, is_signed):
    low, kind = -is_signed * 2 ** (bits - 1), f"{'ui'[is_signed]}{1 + (bits > 8)}"
    values = np.random.default_rng(height).integers(low, low + 2**bits, (height, width), kind)
    stream = jpeg2000.Stream.of(encoded(values, bits, reversible=True))

    assert stream.halvings
    for times in range(1, min(stream.halvings, 3) + 1):
        worked_out = wavelet.halved(values, times).clip(low, low + 2**bits - 1)
        assert np.array_equal(stream.halved(times), worked_out)


@pytest.fixture(scope="module")
def stored():
    return films.large_pixels()


def inputs_of(film):
    return decoding.network_input(film, 224).astype(int)


WINDOW = {"WindowCenter": 2100, "WindowWidth": 3600}
SHUTTER = {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [700, 650]}


@pytest.mark.parametrize(
    ("tags", "is_quick"),
    [
        ({}, True),
        ({"photometric": "MONOCHROME1", "PatientOrientation": ["F", "R"], **WINDOW}, True),
        ({"RadiusOfCircularShutter": 600, **SHUTTER}, True),
        ({"RadiusOfCircularShutter": 200, **SHUTTER}, False),
        ({"PixelPaddingValue": 0, **WINDOW}, True),
        ({"PixelPaddingValue": 0, "photometric": "MONOCHROME1", **WINDOW}, False),
        ({"PixelPaddingValue": 0}, False),
    ],
)
def test_a_quick_decode_gives_the_input_of_the_uncompressed_film(stored, tags, is_quick):
    stored = stored.copy()
    stored[:, :100] = 0 if "PixelPaddingValue" in tags else stored[:, :100]
    compressed = films.as_jpeg_2000(stored, **tags)
    plain, quick = decoding.decode(films.dicom(stored, **tags)), decoding.decode(compressed, True)

    assert quick.is_whole != is_quick
    assert np.array_equal(inputs_of(quick), inputs_of(plain))
    from_every_pixel = np.array(plain.picture.resize((224, 224), Image.Resampling.BICUBIC))
    assert np.corrcoef(inputs_of(quick).ravel(), from_every_pixel.ravel())[0, 1] > 0.99


def test_a_stream_that_misstates_its_sign_or_bits_is_still_drawn_rightly(stored):
    signed = stored.astype(np.int16) - 2000
    wrapped = encoded(signed.view(np.uint16) & 0x1FFF, 13, reversible=True)
    deeper = encoded(stored, 12, reversible=True)
    for content in (
        films.dicom(signed, uid.JPEG2000Lossless, wrapped),
        films.dicom(stored, uid.JPEG2000Lossless, deeper, BitsStored=10, HighBit=9),
    ):
        expected = inputs_of(decoding.decode(films.dicom(stored)))
        assert np.abs(inputs_of(decoding.decode(content, True)) - expected).mean() < 3


def test_a_jp2_file_of_nine_bits_is_drawn_as_its_pixels_are(stored):
    values, tags = stored >> 3, {"BitsStored": 9, "HighBit": 8}
    wrapped = imagecodecs.jpeg2k_encode(values, codecformat="JP2", bitspersample=9, reversible=True)
    quick = decoding.decode(films.dicom(values, uid.JPEG2000Lossless, wrapped, **tags), True)

    assert np.array_equal(inputs_of(quick), inputs_of(decoding.decode(films.dicom(values, **tags))))


@pytest.mark.parametrize("stated_for", ["the image", "a component", "a tile"])
def test_a_stream_of_tiny_code_blocks_is_refused_before_it_is_decoded(stated_for):
    stream = bytearray(encoded(np.zeros((64, 64), np.uint16), 12, reversible=True))
    stream[8:16] = stream[24:32] = (8000).to_bytes(4) * 2
    tile, component_style = stream.index(b"\xff\x90"), bytes.fromhex("ff53 0009 0000 0100 0000 01")
    if stated_for == "the image":
        stream[(at := stream.index(b"\xff\x52") + 10) : at + 2] = bytes(2)
    else:
        stream[(at := tile + 12 * (stated_for == "a tile")) : at] = component_style
    content = films.dicom(
        np.zeros((2, 2), np.uint16), uid.JPEG2000Lossless, stream, Rows=8000, Columns=8000
    )

    with pytest.raises(TooLarge, match="memory"):
        decoding.decode(content)


def test_threads_never_hold_more_than_the_budget():
    budget, held, peaks = memory.Budget(10), [], []

    def work(size):
        with budget.reserved(size):
            held.append(size)
            threading.Event().wait(0.001)
            peaks.append(sum(held))
            held.remove(size)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [3, 10, 4, 7, 1] * 10))
    assert max(peaks) == 10
