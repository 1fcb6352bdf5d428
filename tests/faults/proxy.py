"""A proxy between a site and its hub, which records everything and can stop at chosen moments."""

import http.client
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: str
    body: bytes


class Cut(Exception):
    """Raised by a hook, to drop both connections."""


class RecordingProxy:
    def __init__(self, hub_port):
        self.requests = []
        # Hooks, each called with the request.
        self.halfway = self.answered = lambda request: None
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def forward(self):
                self.close_connection = True
                hub = http.client.HTTPConnection("127.0.0.1", hub_port)
                with suppress(Cut, OSError, http.client.HTTPException), closing(hub):
                    proxy._relay(self, hub)
                    self.close_connection = False

            do_GET = do_POST = do_PUT = do_DELETE = forward  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A killed site resets its connections.
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _relay(self, site, hub):
        length = int(site.headers.get("Content-Length", 0))
        first = site.rfile.read(length // 2)
        hub.putrequest(site.command, site.path, skip_host=True, skip_accept_encoding=True)
        for name, value in site.headers.items():
            hub.putheader(name, value)
        hub.endheaders(first)
        self.halfway(Request(site.command, site.path, str(site.headers), first))
        rest = site.rfile.read(length - len(first))
        if len(first + rest) < length:
            raise Cut
        request = Request(site.command, site.path, str(site.headers), first + rest)
        self.requests.append(request)
        hub.send(rest)
        answer = hub.getresponse()
        content = answer.read()
        self.answered(request)
        site.send_response_only(answer.status)
        for name, value in answer.getheaders():
            site.send_header(name, value)
        site.end_headers()
        site.wfile.write(content)
