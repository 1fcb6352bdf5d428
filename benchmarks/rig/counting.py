"""A TCP relay that counts the bytes between sites and their hub."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, hub_port: int) -> None:
        self._listener, self._hub_port = socket.create_server(("127.0.0.1", 0)), hub_port
        self.port: int = self._listener.getsockname()[1]
        self._up: list[int] = []
        self._down: list[int] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def take(self) -> tuple[float, float]:
        """Megabytes up and down since the last call."""
        counts = sum(self._up) / 1e6, sum(self._down) / 1e6
        self._up.clear()
        self._down.clear()
        return counts

    def _accept(self) -> None:
        while True:
            site, _ = self._listener.accept()
            with suppress(ConnectionRefusedError):
                hub = socket.create_connection(("127.0.0.1", self._hub_port))
                for ends in ((site, hub, self._up), (hub, site, self._down)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=_pump, args=ends, daemon=True).start()


def _pump(source: socket.socket, sink: socket.socket, counts: list[int]) -> None:
    with suppress(OSError):
        while chunk := source.recv(1 << 20):
            counts.append(len(chunk))
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
