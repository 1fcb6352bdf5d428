"""Encrypting backups in the age format (age-encryption.org/v1), which the `age` tool also opens."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import pyrage

from app.core.errors import Conflict, InvalidInput, require_new
from ml.files import write_atomically

_SIGNATURE = b"age-encryption.org/"


def new_key(file: Path) -> str:
    """Writes the private key, and returns the public one."""
    require_new(file)
    key = pyrage.x25519.Identity.generate()
    write_atomically(file, f"# public key: {key.to_public()}\n{key}\n".encode())
    return str(key.to_public())


def recipient(public_key: str) -> Any:
    text = public_key.strip()
    try:
        return (pyrage.ssh if text.startswith("ssh-") else pyrage.x25519).Recipient.from_str(text)
    except pyrage.RecipientError:
        detail = "That is no public key. Give the line with age1… or ssh-… itself, not a file."
        raise InvalidInput("invalid_key", detail) from None


@contextmanager
def encrypting(file: IO[bytes], recipients: Sequence[Any]) -> Iterator[IO[bytes]]:
    """What is written goes through a pipe, so that none of it reaches the disk in the clear."""
    if not recipients:
        yield file
        return
    source, sink = os.pipe()

    def encrypt() -> None:
        with open(source, "rb") as plain:
            pyrage.encrypt_io(plain, file, recipients)

    with ThreadPoolExecutor(1) as beside:
        encrypted = beside.submit(encrypt)
        # The pipe breaks when encryption fails, and that failure has the cause.
        with suppress(BrokenPipeError), open(sink, "wb") as plain:
            yield plain
    try:
        encrypted.result()
    except pyrage.EncryptError as error:
        raise Conflict("not_written", f"The backup could not be written: {error}") from None


@contextmanager
def decrypted(backup: Path, key_file: Path | None, scratch: Path) -> Iterator[IO[bytes]]:
    """A zip is read from its end, so an encrypted one is first copied, to a file with no name."""
    with backup.open("rb") as file:
        if not file.peek(len(_SIGNATURE)).startswith(_SIGNATURE):
            yield file
            return
        if key_file is None:
            raise InvalidInput("invalid_key", f"{backup} is encrypted. Name its key with --key.")
        with tempfile.TemporaryFile(dir=scratch) as plain:
            try:
                pyrage.decrypt_io(file, plain, _identities(key_file))
            except (pyrage.DecryptError, OSError) as error:
                detail = f"{backup} could not be decrypted with {key_file}: {error}."
                raise InvalidInput("invalid_backup", detail) from None
            yield plain


def _identities(key_file: Path) -> list[Any]:
    text = key_file.read_text("utf-8-sig", errors="replace")
    try:
        keys = [word for word in text.split() if word.startswith("AGE-SECRET-KEY-")]
        return [pyrage.x25519.Identity.from_str(key) for key in keys] or [
            pyrage.ssh.Identity.from_buffer(text.encode())
        ]
    except pyrage.IdentityError:
        detail = f"{key_file} is not a private age key, or an SSH key without a passphrase."
        raise InvalidInput("invalid_key", detail) from None
