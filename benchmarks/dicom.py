"""/predict on 9-megapixel DICOMs: against LitServe with pydicom, and against the codec alone.

python -m benchmarks.dicom FILM
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from benchmarks.rig import large_films, servers
from benchmarks.rig.large_films import CODECS
from benchmarks.rig.load import Target
from benchmarks.rig.processes import suspended
from benchmarks.serving import alone, litserve, measure

LAPS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("film", type=Path)
    pixels = large_films.enlarged(parser.parse_args().film, large_films.NINE_MEGAPIXELS)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        served = stack.enter_context(servers.serving(Path(scratch) / "node"))
        ours = Target(served.port, iter([]), served.admin.headers["Authorization"])
        peer, peers_process = litserve(1, 1, iter([]), Path(scratch), stack)

        def films_in(name: str) -> Target:
            pixels[-1, :64] += 64  # Or the node would have them from the last format.
            return replace(
                ours, films=large_films.varied(large_films.dicom(pixels, CODECS.get(name)))
            )

        for name in ("JPEG-LS", "lossless JPEG"):
            target, stream = films_in(name), CODECS[name].encode(pixels)
            codec, request = [], []
            for _ in range(LAPS):
                began = time.process_time()
                CODECS[name].decode(stream)
                codec.append(time.process_time() - began)
                with suspended(peers_process):
                    began = sum(served.process.cpu_times()[:2])
                    answered = len(measure(target, 1, seconds=2).latencies)
                    request.append((sum(served.process.cpu_times()[:2]) - began) / answered)
            mine, least = (1000 * statistics.median(each) for each in (request, codec))
            print(f"{name}: {mine:.0f} ms of CPU, {mine - least:.0f} over the codec's {least:.0f}")
        for name in ("uncompressed", "JPEG 2000"):
            target = films_in(name)
            theirs = replace(peer, films=target.films)
            laps = [
                (
                    alone(target, 1, peers_process).median_ms,
                    alone(theirs, 1, served.process).median_ms,
                )
                for _ in range(LAPS)
            ]
            mine, other = map(statistics.median, zip(*laps, strict=True))
            print(f"{name}: {mine:.0f} ms against {other:.0f}, {other / mine:.1f} times as fast")


if __name__ == "__main__":
    main()
