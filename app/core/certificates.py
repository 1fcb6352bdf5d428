"""Making the node's own certificates."""

import ipaddress
import secrets
import socket
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from app.core.database import now

YEARS = 20
"""Members and peers pin what lasts this long, so its expiry would stop them and protect nothing."""
_CLOCK_ERROR = timedelta(days=14)
_LOOPBACK = ipaddress.IPv4Address("127.0.0.1")
_SUBJECT = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "pneumofed")])
_ONLY_TO_CERTIFY = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)

Key = ec.EllipticCurvePrivateKey


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def key_as_pem(key: Key) -> bytes:
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, *plain)


def self_signed(key: Key) -> bytes:
    return _signed(_during(_for_this_host(key, _SUBJECT), now().year, now().year + YEARS), key)


def root_and_yearly(key: Key) -> tuple[bytes, dict[int, bytes]]:
    """A root certificate, and one for `key` in each calendar year that the root lasts.

    Apple's systems refuse a server certificate that lasts over 825 days, but not a root that does.
    All are signed now and the root's key is never stored, so that whoever steals the node's files
    cannot pose as another server to the browsers that trust the root.
    """
    root_key, first, last = new_key(), now().year, now().year + YEARS
    # Clients look a root up by its name, so two nodes on one machine must not share theirs.
    title = f"pneumofed {secrets.token_hex(4)} on {socket.gethostname()}"[:64]
    issuer = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])
    permitted = [*_host_names(), x509.IPAddress(ipaddress.IPv4Network(_LOOPBACK))]
    root = (
        x509.CertificateBuilder(issuer, issuer, root_key.public_key())
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_ONLY_TO_CERTIFY, critical=True)
        # Not critical, or a client that does not know the extension would refuse the root.
        .add_extension(x509.NameConstraints(permitted, None), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(root_key.public_key()), False)
    )
    server = _for_this_host(key, issuer).add_extension(
        x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key()), critical=False
    )
    return _signed(_during(root, first, last), root_key), {
        year: _signed(_during(server, year, year), root_key) for year in range(first, last + 1)
    }


def _host_names() -> list[x509.GeneralName]:
    return [x509.DNSName(each) for each in sorted({socket.gethostname(), "localhost"})]


def _for_this_host(key: Key, issuer: x509.Name) -> x509.CertificateBuilder:
    known_as = [*_host_names(), x509.IPAddress(_LOOPBACK)]
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    return (
        x509.CertificateBuilder(issuer, _SUBJECT, key.public_key())
        .add_extension(x509.SubjectAlternativeName(known_as), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    )


def _during(
    draft: x509.CertificateBuilder, first_year: int, last_year: int
) -> x509.CertificateBuilder:
    start, end = (datetime(year, 1, 1, tzinfo=UTC) for year in (first_year, last_year + 1))
    return draft.not_valid_before(start - _CLOCK_ERROR).not_valid_after(end + _CLOCK_ERROR)


def _signed(draft: x509.CertificateBuilder, by: Key) -> bytes:
    certificate = draft.serial_number(x509.random_serial_number()).sign(by, hashes.SHA256())
    return certificate.public_bytes(serialization.Encoding.PEM)
