"""The node's own certificate, and what each side of a connection trusts."""

import functools
import ipaddress
import socket
import ssl
from datetime import timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from filelock import FileLock

from app.core.database import now
from app.core.settings import Settings
from ml.files import write_atomically

LIFETIME = timedelta(days=20 * 365)
"""Members pin it, so its expiry would stop the federation and make nothing safer."""


def own_files(settings: Settings, prefix: str = "") -> tuple[Path, Path]:
    """The certificate that the node signed itself, and its key. They are made on first use."""
    folder = settings.private_folder("tls")
    certificate, key = folder / f"{prefix}certificate.pem", folder / f"{prefix}key.pem"
    with FileLock(settings.home / "tls.lock"):
        if not certificate.exists():
            _make(certificate, key)
    return certificate, key


def served_files(settings: Settings, prefix: str = "") -> tuple[Path, Path]:
    """The operator's certificate and key, or else the node's own."""
    if settings.tls_certificate:
        return settings.tls_certificate, settings.tls_key or settings.tls_certificate
    return own_files(settings, prefix)


def dicom_files(settings: Settings) -> tuple[Path, Path]:
    """DICOM shows a certificate in both directions. The one that members pinned may allow one."""
    return served_files(settings, "dicom-")


@functools.lru_cache(maxsize=4)
def trusting_only(certificate: str) -> ssl.SSLContext:
    return client_context(certificate)


def client_context(certificate: str | None) -> ssl.SSLContext:
    """Whoever holds this PEM certificate's key is the peer, under whichever name it is reached.

    With none, this machine's authorities vouch for the peer's name.
    """
    context = ssl.create_default_context(cadata=certificate)
    if certificate:
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _make(certificate_file: Path, key_file: Path) -> None:
    key, host = ec.generate_private_key(ec.SECP256R1()), socket.gethostname()
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "pneumofed")])
    known_as: list[x509.GeneralName] = [x509.DNSName(each) for each in sorted({host, "localhost"})]
    known_as.append(x509.IPAddress(ipaddress.IPv4Address("127.0.0.1")))
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now() - timedelta(days=1))  # Other hospitals' clocks may be behind.
        .not_valid_after(now() + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(known_as), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    write_atomically(key_file, key.private_bytes(pem, *plain))
    write_atomically(certificate_file, certificate.public_bytes(pem))


def is_loopback(host: str) -> bool:
    """Only this machine can reach it, so it may do without TLS."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_certificate(pem: str) -> bool:
    try:
        trusting_only(pem)
    except (ssl.SSLError, TypeError, ValueError):
        return False
    return True
