"""The server's side of TLS, which takes up a new certificate without a restart."""

import functools
import logging
import ssl
from pathlib import Path

from app.core import tls
from app.core.errors import InvalidInput
from app.core.settings import Settings

log = logging.getLogger(__name__)


def renewing_context(settings: Settings) -> ssl.SSLContext:
    """Each handshake shows the certificate that is due, or the last one that could be loaded."""
    first = current = context_showing(*tls.served_files(settings))

    @functools.lru_cache(maxsize=1)
    def load(certificate: Path, key: Path, *_changed_at: int) -> None:
        nonlocal current
        try:
            current = context_showing(certificate, key)
        except InvalidInput as fault:
            log.warning("%s The earlier certificate is still served.", fault)

    def choose(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        try:
            certificate, key = tls.served_files(settings)
            load(certificate, key, certificate.stat().st_ctime_ns, key.stat().st_ctime_ns)
        except OSError as error:
            log.debug("The earlier certificate is still served: %s", error)
        connection.context = current

    first.sni_callback = choose  # OpenSSL calls it even for a client that names no server.
    return first


def context_showing(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        detail = f"{certificate} and {key} are not a PEM certificate and its unencrypted key."
        raise InvalidInput("bad_certificate", detail) from None
    except OSError as error:
        detail = f"{certificate} or {key} cannot be read. {error.strerror}."
        raise InvalidInput("bad_certificate", detail) from None
    return context
