"""Clients for /predict. They share the cores with the server, so they speak HTTP by hand."""

import asyncio
import itertools
import random
import re
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ml import folders

FLOOD_CLIENTS = 400
_QUANTISATION_TABLE = b"\xff\xdb"
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def films(folder: Path) -> Iterator[bytes]:
    """The folder's JPEGs without end, never the same pixels twice, so each must be stored too.

    Each pass adds one to some entries of the quantisation table, which changes the film unseen.
    """
    originals = [file.read_bytes() for file in folders.files_under(folder)]
    random.Random(0).shuffle(originals)
    for lap in itertools.count():
        for original in originals:
            film, table = bytearray(original), original.index(_QUANTISATION_TABLE) + 5
            for bit in range(lap.bit_length()):
                film[table + 10 + bit] += lap >> bit & 1
            yield bytes(film)


@dataclass
class Results:
    seconds: float = 0
    latencies: list[float] = field(default_factory=list)
    """Of the answers with status 200."""
    statuses: Counter[int] = field(default_factory=Counter)
    told_to_retry: int = 0
    last_sent: float = 0
    """Seconds from the start."""

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def median_ms(self) -> float:
        return 1000 * statistics.median(self.latencies)


@dataclass(frozen=True)
class Target:
    port: int
    films: Iterator[bytes]
    authorization: str = "none"

    def closed_loop(self, clients: int, seconds: float) -> Results:
        """Each client sends its next film as soon as it has an answer."""
        return asyncio.run(self._load(clients, seconds, rate=None))

    def at_rate(self, rate: float, seconds: float) -> Results:
        """Films arrive at this rate, as long as one of the clients is free to send."""
        return asyncio.run(self._load(FLOOD_CLIENTS, seconds, rate))

    async def _load(self, clients: int, seconds: float, rate: float | None) -> Results:
        results, began, turns = Results(), time.perf_counter(), itertools.count()

        async def client() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            while time.perf_counter() < began + seconds:
                if rate:
                    await asyncio.sleep(began + next(turns) / rate - time.perf_counter())
                request = self._request()
                sent = time.perf_counter()
                results.last_sent = sent - began
                writer.write(request)
                await writer.drain()
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(_LENGTH.findall(head)[0]))
                results.statuses[status := int(head.split()[1])] += 1
                results.told_to_retry += b"retry-after:" in head.lower()
                if status == 200:
                    results.latencies.append(time.perf_counter() - sent)
            writer.close()

        await asyncio.gather(*(client() for _ in range(clients)))
        results.seconds = time.perf_counter() - began
        return results

    def _request(self) -> bytes:
        part = (
            b'--film\r\nContent-Disposition: form-data; name="file"; filename="chest.jpeg"\r\n\r\n'
        )
        body = [part, next(self.films), b"\r\n--film--\r\n"]
        head = (
            f"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: {self.authorization}\r\n"
            "Content-Type: multipart/form-data; boundary=film\r\n"
            f"Content-Length: {sum(map(len, body))}\r\n\r\n"
        )
        return b"".join([head.encode(), *body])
