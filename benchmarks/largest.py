"""The node's peak memory while it is sent the largest films that it takes, four at a time.

python -m benchmarks.largest FILM
"""

import argparse
import io
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image
from pydicom import uid

from benchmarks.rig import large_films, servers
from benchmarks.rig.large_films import CODECS, Codec
from benchmarks.rig.servers import Served
from ml.imaging import decoding

SIDE, AT_ONCE = 8940, 4


def films(source: Path) -> Iterator[tuple[str, bytes]]:
    """Of 80 megapixels, in large flat blocks so that the files stay within their limit."""
    small = decoding.decode(source.read_bytes()).picture.resize((149, 149))
    grey = small.resize((SIDE, SIDE), Image.Resampling.NEAREST)
    deep = np.array(grey, np.uint16) * 16

    def saved(picture: Image.Image, kind: str, **options: Any) -> bytes:
        picture.save(file := io.BytesIO(), kind, **options)
        return file.getvalue()

    shutter: dict[str, Any] = {
        "ShutterShape": "CIRCULAR",
        "CenterOfCircularShutter": [SIDE // 2] * 2,
    }
    shutter |= {"RadiusOfCircularShutter": SIDE // 2, "PixelPaddingValue": 0}
    yield "uncompressed DICOM", large_films.dicom(np.array(grey))
    yield "JPEG-LS with a shutter", large_films.dicom(deep, CODECS["JPEG-LS"], **shutter)
    yield "JPEG 2000", large_films.dicom(deep, CODECS["JPEG 2000"], **shutter)
    in_colour = Codec(uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode, imagecodecs.jpeg8_decode)
    yield "colour DICOM", large_films.dicom(np.array(grey.convert("RGB")), in_colour)
    turned = Image.Exif()
    turned[0x0112] = 3
    yield (
        "progressive CMYK JPEG",
        saved(grey.convert("CMYK"), "JPEG", progressive=True, exif=turned),
    )
    yield "RGBA PNG", saved(grey.convert("RGBA"), "PNG", compress_level=1, exif=turned)
    yield "16-bit RGBA PNG", bytes(imagecodecs.png_encode(np.dstack([deep] * 4), level=1))
    one_strip = {"compression": "tiff_adobe_deflate", "strip_size": 2**30}
    yield "float TIFF", saved(grey.convert("F"), "TIFF", **one_strip)
    yield (
        "WebP of 60 megapixels",
        saved(grey.resize((7740, 7740), 0), "WEBP", lossless=True, method=0),
    )


def peak_megabytes(served: Served, film: bytes) -> tuple[float, set[int]]:
    def send() -> int:
        return served.admin.post("/predict", files={"file": film}).status_code

    family, peak = [served.process, *served.process.children(recursive=True)], 0
    with ThreadPoolExecutor(AT_ONCE) as pool:
        sent = [pool.submit(send) for _ in range(AT_ONCE)]
        while wait(sent, timeout=0.005).not_done:
            peak = max(peak, sum(each.memory_info().rss for each in family))
    return peak / 1e6, {each.result() for each in sent}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("film", type=Path)
    with tempfile.TemporaryDirectory() as home, servers.serving(Path(home)) as served:
        for name, film in films(parser.parse_args().film):
            peak, statuses = peak_megabytes(served, film)
            print(f"{name}: {peak:.0f} MB in all processes, status {statuses}", flush=True)


if __name__ == "__main__":
    main()
