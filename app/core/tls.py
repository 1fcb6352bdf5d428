"""Which certificate the node shows, and what each side of a connection trusts."""

import ipaddress
import re
import ssl
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from app.core import certificates
from app.core.database import now
from app.core.errors import InvalidInput
from app.core.settings import Settings
from ml.files import write_atomically

_CERTIFICATE = re.compile(
    r"-----BEGIN ((?:X509 )?CERTIFICATE)-----[A-Za-z0-9+/=\s]+-----END \1-----", re.ASCII
)


def own_anchor(settings: Settings) -> Path:
    """What members pin, and browsers are told to trust. It never changes."""
    return _made_on_first_use(settings, "certificate.pem", _make_for_https)


def own_files(settings: Settings) -> tuple[Path, Path]:
    """The node's own certificate for this year, and its key.

    A home from release 0.1.0 has no yearly ones. It shows the anchor, which cannot sign any.
    """
    anchor, this_year = own_anchor(settings), f"server-{now().year}.pem"
    begun = (each for each in anchor.parent.glob("server-*.pem") if each.name <= this_year)
    return max(begun, default=anchor), anchor.with_name("key.pem")


def served_files(settings: Settings) -> tuple[Path, Path]:
    """The operator's certificate and key, or else the node's own."""
    if settings.tls_certificate:
        return settings.tls_certificate, settings.tls_key or settings.tls_certificate
    return own_files(settings)


def served_anchor(settings: Settings) -> Path:
    """What a client on this machine can pin to know the node."""
    return settings.tls_certificate or own_anchor(settings)


def dicom_files(settings: Settings) -> tuple[Path, Path]:
    """The node's own is self-signed and lasting, since many a PACS can pin nothing else."""
    if settings.tls_certificate:
        return served_files(settings)
    certificate = _made_on_first_use(settings, "dicom-certificate.pem", _make_for_dicom)
    return certificate, certificate.with_name("dicom-key.pem")


def _made_on_first_use(settings: Settings, name: str, make: Callable[[Path], None]) -> Path:
    file = settings.private_folder("tls") / name
    if not file.exists():
        with FileLock(settings.home / "tls.lock"):
            if not file.exists():
                make(file)
    return file


def _make_for_https(anchor: Path) -> None:
    key = certificates.new_key()
    root, yearly = certificates.root_and_yearly(key)
    write_atomically(anchor.with_name("key.pem"), certificates.key_as_pem(key))
    for year, certificate in yearly.items():
        write_atomically(anchor.with_name(f"server-{year}.pem"), certificate)
    write_atomically(anchor, root)  # Last, so that a crash before it makes them all again.


def _make_for_dicom(certificate: Path) -> None:
    key = certificates.new_key()
    write_atomically(certificate.with_name("dicom-key.pem"), certificates.key_as_pem(key))
    write_atomically(certificate, certificates.self_signed(key))


def certificates_in(pem: str) -> str:
    """Without any key, or the words that `openssl pkcs12` writes around each block."""
    found = "".join(f"{block[0]}\n" for block in _CERTIFICATE.finditer(pem))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except (ssl.SSLError, ValueError):
        raise ValueError("it is not a certificate in PEM form") from None
    return found


def read_certificates(file: Path) -> str:
    try:
        return certificates_in(file.read_text("ascii", errors="replace"))
    except OSError as error:
        fault = f"cannot be read. {error.strerror}"
    except ValueError:
        fault = "is not a PEM certificate"
    raise InvalidInput("unusable_certificate", f"{file} {fault}.")


def client_context(certificate: str | None) -> ssl.SSLContext:
    """The peer is whoever shows this PEM certificate, or one that it signed, under any name.

    With none, this machine's authorities vouch for the peer's name.
    """
    context = ssl.create_default_context(cadata=certificate)
    if certificate:
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def is_loopback(host: str) -> bool:
    """Only this machine can reach it, so it may do without TLS."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
