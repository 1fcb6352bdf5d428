"""Import a zip of small made-up films into a throwaway node, and watch the peak memory (Linux).

python -m benchmarks.import_memory --images 50000
"""

import argparse
import io
import resource
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from app.accounts.roles import COMMAND_LINE
from app.core.settings import Settings
from app.data import importing, sources
from app.operations.startup import open_node


def write_zip(path: Path, images: int) -> None:
    random = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(images):
            film = io.BytesIO()
            Image.fromarray(random.integers(0, 256, (64, 64), np.uint8)).save(film, "BMP")
            archive.writestr(f"normal/patient-{number}__chest.bmp", film.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=50_000)
    images = parser.parse_args().images
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        write_zip(home / "films.zip", images)
        node = open_node(
            Settings(home=home, database_url=None, shipped_model=False, scope_check=False)
        )
        outcomes = importing.import_all(node, sources.on_disk(home / "films.zip"), COMMAND_LINE)
        for done, outcome in enumerate(outcomes, start=1):
            if done in (1, images // 10, images):
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
                print(f"{peak} MB after {done:,}; the last was {outcome.status}", flush=True)


if __name__ == "__main__":
    main()
