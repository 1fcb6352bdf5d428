"""Certificate files as hospitals have them, and a small HTTPS server."""

import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GREETING = b'{"name": "North"}'


def from_pfx(certificate, key, target, encoding="latin-1", with_key=True):
    """By way of `openssl pkcs12`, which writes the name around each block. The key comes first."""

    def pkcs12(*options, given=None):
        return subprocess.check_output(["openssl", "pkcs12", *options], input=given)

    packing = ["-in", certificate, "-inkey", key, "-name", "Hôpital Süd", "-passout", "pass:"]
    pfx = pkcs12("-export", *packing)
    parts = ["-nocerts", "-nokeys"] if with_key else ["-nokeys"]
    pem = b"".join(pkcs12(part, "-nodes", "-passin", "pass:", given=pfx) for part in parts)
    assert not pem.isascii()
    target.write_text(pem.decode("latin-1"), encoding)
    return target


class _Greeter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(GREETING)))
        self.end_headers()
        self.wfile.write(GREETING)


@contextmanager
def serving(context, handler=_Greeter):
    """Gives the port, on loopback. Without a context it speaks no TLS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
