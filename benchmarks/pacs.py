"""C-STORE of 9-megapixel films, into a node and into Orthanc, and how soon a result is archived.

python -m benchmarks.pacs FILM
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from pydicom import uid

from app.connections import peers
from benchmarks.rig import large_films
from benchmarks.rig.orthanc import Orthanc
from benchmarks.rig.processes import free_port, suspended, wait_for
from benchmarks.rig.servers import Served, serving

BURST, TURNS, SOAK, TIMED_RESULTS = 20, 7, 500, 10


def films(source: Path) -> Iterator[tuple[str, bytes]]:
    """Each of another patient and study, with its accession number. No two have the same pixels."""
    pixels = large_films.enlarged(source, large_films.NINE_MEGAPIXELS)
    for number in count():
        pixels[-1, :16] = [4000 * (number >> bit & 1) for bit in range(16)]
        tags = dict.fromkeys(["PatientID", "AccessionNumber"], f"B{number}")
        tags |= {f"{level}InstanceUID": uid.generate_uid() for level in ("Study", "Series")}
        yield f"B{number}", large_films.dicom(pixels, None, **tags)


def write(some: Iterator[tuple[str, bytes]], number: int, folder: Path) -> list[Path]:
    files = [folder / f"{index}.dcm" for index in range(number)]
    for file, (_accession, content) in zip(files, some, strict=False):
        file.write_bytes(content)
    os.sync()
    return files


def store(files: list[Path], called: str, port: int, *options: str) -> float:
    """Seconds for DCMTK's storescu, over one association."""
    program = Path(str(shutil.which("dcmsend"))).with_name("storescu")  # Not pynetdicom's.
    command = [
        program,
        "-aet",
        Orthanc.ae_title,
        "-aec",
        called,
        *options,
        "127.0.0.1",
        str(port),
        *files,
    ]
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True)
    return time.perf_counter() - began


def wait_until_idle(served: Served) -> None:
    def is_idle() -> bool:
        waiting = served.admin.get("/api/inbox").json()["waiting"]
        return not waiting and not served.admin.get("/api/deliveries").json()

    wait_for(is_idle, 3600, pause=0.5)


def compare(
    served: Served, port: int, archive: Orthanc, files: list[Path], *options: str
) -> tuple[float, float]:
    with suspended(served.process):
        theirs = store(files, archive.ae_title, archive.port, *options)
    ours = store(files, "PNEUMOFED", port, *options)
    wait_until_idle(served)
    return len(files) / ours, len(files) / theirs


def delay(served: Served, archive: Orthanc, accession: str, content: bytes) -> float:
    """From the end of the quiet period until the archive has both results."""
    archive.api.post("/modalities/node/store", json=[archive.store(content)]).raise_for_status()
    quiet = time.perf_counter() + served.node.settings.quiet_seconds
    wait_for(lambda: len(archive.instances(AccessionNumber=accession)) == 3, pause=0.05)
    return time.perf_counter() - quiet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("film", type=Path, help="a frontal chest X-ray, which is enlarged")
    parser.add_argument("--soak", type=int, default=SOAK, help="each film takes 18 MB of disk")
    given = parser.parse_args()
    os.environ["TCP_NODELAY"] = "1"  # Without it, DCMTK holds up both the sender and Orthanc.
    supply, port = films(given.film), free_port()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Orthanc((folder := Path(scratch)) / "orthanc") as archive,
        serving(folder / "node", "--dicom-port", str(port)) as served,
    ):
        with served.node.transaction() as session:
            where = {"ae_title": archive.ae_title, "host": "127.0.0.1", "port": archive.port}
            peers.add(session, peers.NewPeer(name="archive", send_results=True, **where))
        archive.know("PNEUMOFED", port)
        delays = [delay(served, archive, *film) for film in islice(supply, TIMED_RESULTS)]
        print("Seconds until each result is archived:", *(f"{each:.2f}" for each in delays))

        for name, options in (("default PDUs", ()), ("16 kB PDUs", ("--max-send-pdu", "16384"))):
            turns = [
                compare(served, port, archive, write(supply, BURST, folder), *options)
                for _ in range(TURNS)
            ]
            ours, theirs = (statistics.median(side) for side in zip(*turns, strict=True))
            print(f"Films a second, {name}: node {ours:.1f}, Orthanc {theirs:.1f}")

        for sent in range(0, given.soak, given.soak // 5 or 1):
            seconds = store(write(supply, given.soak // 5, folder), "PNEUMOFED", port)
            wait_until_idle(served)
            rate = f"{given.soak // 5 / seconds:.1f} films a second while scoring"
            print(
                f"After {sent + given.soak // 5} more films: {served.megabytes():.0f} MB, {rate}",
                flush=True,
            )


if __name__ == "__main__":
    main()
