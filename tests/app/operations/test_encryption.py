import io
import zipfile

import pyrage
import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from app.core.errors import Conflict, InvalidInput
from app.core.settings import Settings
from app.operations import backups, encryption, restoring
from ml.progress import ignore_progress
from tests.support import films
from tests.support.nodes import client_of, import_folder


def test_an_encrypted_backup_opens_with_each_of_its_keys_and_no_other(node, tmp_path):
    import_folder(node, films.write_hospital(tmp_path / "films", 2, 0, films_each=1))
    ssh, backup = Ed25519PrivateKey.generate(), tmp_path / "node.zip.age"
    private = ssh.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.OpenSSH, pem.NoEncryption())
    (tmp_path / "ssh").write_bytes(private)
    public = ssh.public_key().public_bytes(pem.Encoding.OpenSSH, pem.PublicFormat.OpenSSH).decode()
    encryption.new_key(tmp_path / "wrong")
    keys = [encryption.new_key(tmp_path / "age"), f"{public} a comment\n"]
    backups.write(node, backup, "a test", ignore_progress, keys)
    (tmp_path / "cut").write_bytes(backup.read_bytes()[:-1])

    def restore(key, source=backup, home="new"):
        return restoring.restore(
            Settings(home=tmp_path / home),
            source,
            "a test",
            ignore_progress,
            key and tmp_path / key,
        )[0]

    assert b"person" not in backup.read_bytes()
    for key, source, said in [
        (None, backup, "is encrypted"),
        ("wrong", backup, "could not be decrypted"),
        ("cut", backup, "not a private"),
        ("age", tmp_path / "cut", "could not be decrypted"),
    ]:
        with pytest.raises(InvalidInput, match=said):
            restore(key, source)
    for restored in (restore("age"), restore("ssh", home="newer")):
        assert client_of(restored, "admin").get("/api/data").json()["training"]["patients"] == 2
    identity = pyrage.x25519.Identity.from_str((tmp_path / "age").read_text().split()[-1])
    assert zipfile.is_zipfile(io.BytesIO(pyrage.decrypt(backup.read_bytes(), [identity])))


def test_a_bad_key_leaves_no_backup_and_is_not_echoed(node, tmp_path):
    private = str(pyrage.x25519.Identity.generate())
    with pytest.raises(InvalidInput) as refusal:
        backups.write(node, tmp_path / "b", "a test", ignore_progress, [private])

    assert private not in refusal.value.detail
    assert not (tmp_path / "b").exists()


def test_a_full_disk_is_reported():
    key = pyrage.x25519.Identity.generate().to_public()
    with (
        open("/dev/full", "wb", buffering=0) as full,
        pytest.raises(Conflict, match="No space"),
        encryption.encrypting(full, [key]) as plain,
    ):
        plain.write(bytes(1_000_000))
