"""Opening 15-megapixel JPEG 2000 studies in Chromium, and /predict while a reader skips through.

python -m benchmarks.viewer FILM ORIGINALS
"""

import argparse
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from sqlalchemy import select

from app.studies.tables import Image
from benchmarks.rig import large_films, load, servers
from benchmarks.rig.load import Target
from benchmarks.rig.processes import wait_for
from benchmarks.rig.servers import Served

STUDIES = 11
_UNTIL_DRAWN = """async (study) => {
    const began = performance.now();
    if (study) document.getElementById(`entry-${study}`).click();
    else document.getElementById("go-next").click();
    const before = document.querySelector(".film");
    const frame = () => new Promise(requestAnimationFrame);
    let film;
    while ((film = document.querySelector(".film")) === before || !film?.complete) await frame();
    await frame();
    return performance.now() - began;
}"""


def milliseconds_to_open(page: Page, studies: list[str | None]) -> float:
    """By a click on each in the worklist or, for None, on Next."""
    times = []
    for study in studies:
        times.append(float(page.evaluate(_UNTIL_DRAWN, study)))
        time.sleep(0.6)
    return statistics.median(times)


def forget_previews(served: Served) -> None:
    shutil.rmtree(served.node.image_cache, ignore_errors=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("film", type=Path)
    parser.add_argument("originals", type=Path)
    given = parser.parse_args()
    pixels = large_films.enlarged(given.film, large_films.FIFTEEN_MEGAPIXELS)
    films = large_films.varied(large_films.dicom(pixels, large_films.CODECS["JPEG 2000"]))
    with (
        tempfile.TemporaryDirectory() as home,
        servers.serving(Path(home)) as served,
        sync_playwright() as playwright,
        ThreadPoolExecutor(1) as beside,
    ):
        for number, film in enumerate(islice(films, STUDIES)):
            served.admin.post(
                "/predict", files={"file": (f"large{number}", film)}
            ).raise_for_status()

        def is_settled() -> bool:
            with served.node.transaction() as session:
                return session.scalar(select(Image.id).filter_by(unmatched=True)) is None

        wait_for(is_settled, pause=0.5)
        ids = [each["id"] for each in served.admin.get("/api/studies").json()["studies"]]
        token = served.admin.headers["Authorization"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(extra_http_headers={"Authorization": token})
        page.goto(str(served.admin.base_url))
        # Up the list, since the node prepares the study below the open one.
        print(f"A film is on screen in {milliseconds_to_open(page, ids[::-2]):.0f} ms")
        forget_previews(served)
        page.reload()
        time.sleep(1)
        print(f"The next study in {milliseconds_to_open(page, [None] * 5):.0f} ms")
        began = time.perf_counter()
        page.click("#zoom-in")
        wait_for(
            lambda: page.evaluate("document.querySelector('.film').naturalHeight") == len(pixels)
        )
        print(f"Every pixel {time.perf_counter() - began:.1f} s after zooming")

        page.goto(f"{served.admin.base_url}/studies/{ids[0]}")
        page.fill("#search", "large")
        target = Target(served.port, load.films(given.originals), token)
        idle = beside.submit(target.closed_loop, 1, 3).result().median_ms
        forget_previews(served)
        loaded = beside.submit(target.closed_loop, 1, 3)
        for _ in range(STUDIES - 1):
            page.evaluate("document.getElementById('go-next').click()")
            time.sleep(0.25)
        busy = loaded.result()
        print(
            f"/predict while skipping: median {busy.median_ms:.1f} ms against {idle:.1f} idle, "
            f"ratio {busy.median_ms / idle:.2f}; slowest {1000 * max(busy.latencies):.0f} ms"
        )


if __name__ == "__main__":
    main()
