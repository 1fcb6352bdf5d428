"""Made-up films that a network learns to tell apart within a few dozen steps.

They are no chest X-rays, so nodes that are given them run with the scope check off.
"""

import io
import zlib
from itertools import count, islice

import imagecodecs
import numpy as np
from PIL import Image, ImageOps
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from ml.labels import Label
from ml.patients import Split, patient_from_file_name, split_of

SIDE = 64


def pixels(label=Label.NORMAL, seed=0):
    """Smooth shading, with a coarse mottle over it for pneumonia."""
    random = np.random.default_rng(seed)
    rows, columns = np.mgrid[:SIDE, :SIDE] / SIDE
    film = 110 + 50 * np.sin(6 * columns + random.uniform(0, 6)) + 30 * rows
    if label == Label.PNEUMONIA:
        film += np.kron(random.choice([-70, 70], (SIDE // 4, SIDE // 4)), np.ones((4, 4)))
    return (film + random.normal(0, 2, film.shape)).clip(0, 255).astype(np.uint8)


def encode(image, format="PNG", **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, format, **options)
    return file.getvalue()


def unmarked_jpeg(components):
    """With no marker to say what the components are."""
    bands = [Image.fromarray(band) for band in np.moveaxis(components, -1, 0)]
    stream = encode(Image.merge("YCbCr", bands), "JPEG", quality=99, subsampling=0)
    return stream[:2] + stream[20:]


def with_heat_map(grey):
    rgb, side = np.dstack([grey] * 3), len(grey) // 6
    patch = rgb[2 * side : 3 * side, side : 2 * side]
    patch[:] = patch * 0.7 + np.array([255, 48, 0]) * 0.3
    return rgb


def film(label=Label.NORMAL, seed=0):
    return encode(pixels(label, seed))


def patients(split, number, first=0):
    names = (f"person{index}_virus" for index in count(first))
    in_split = (name for name in names if split_of(patient_from_file_name(f"{name}_1")) == split)
    return list(islice(in_split, number))


def write_hospital(folder, training=12, held_back=10, films_each=3, first=0):
    """Class folders with Kermany-style names; every other patient has pneumonia."""
    for split in Split:
        number = training if split == Split.TRAINING else held_back
        for index, patient in enumerate(patients(split, number, first)):
            label = list(Label)[index % 2]
            (folder / label.upper()).mkdir(parents=True, exist_ok=True)
            for name in (f"{patient}_{serial}.png" for serial in range(films_each)):
                (folder / label.upper() / name).write_bytes(film(label, zlib.crc32(name.encode())))
    return folder


def dicom(values, syntax=None, stream=None, photometric="MONOCHROME2", **tags):
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.ComputedRadiographyImageStorage, "1.2.3"
    bits = 8 if values.itemsize == 1 else 13 if values.min() < 0 else 12
    dataset.set_pixel_data(values, photometric, bits, generate_instance_uid=False)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    if stream:
        dataset.PixelData = encapsulate([bytes(stream)])
    dataset.update({"Modality": "CR", **tags})
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def large_pixels(seed=0):
    """Of 12 bits, and just large enough to be decoded at a quarter of its size."""
    enlarged = Image.fromarray(pixels(seed=seed)).resize((1351, 1397), Image.Resampling.BICUBIC)
    return np.array(enlarged, np.uint16) * 16


def as_jpeg_2000(values, **tags):
    stream = imagecodecs.jpeg2k_encode(values, codecformat="J2K", bitspersample=12, reversible=True)
    return dicom(values, uid.JPEG2000Lossless, stream, **tags)


TURNED_OR_INVERTED = [
    (lambda film: film.rotate(90), "sideways"),
    (lambda film: film.rotate(270), "sideways"),
    (lambda film: film.rotate(180), "upside down"),
    (ImageOps.invert, "negative"),
]
"""Each with the word that its refusal must use."""
