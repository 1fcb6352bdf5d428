import json
import os
import re
import socket
import zipfile

import pytest
from typer.testing import CliRunner

from app.cli import cli
from tests.support import films
from tests.support.nodes import PASSWORD, client_of, serve_a_useless_model, sign_in


@pytest.fixture
def stopped(live_node):
    """Commands work on a node that is not serving."""
    return live_node()


def test_predict_prints_a_line_per_file_and_fails_if_any_is_refused(stopped, tmp_path):
    folder = tmp_path / "films"
    folder.mkdir()
    (folder / "a.png").write_bytes(films.film())
    (folder / "b.png").touch()
    done = stopped.run("predict", folder, tmp_path / "missing.png", "--json", check=False)
    good, empty, missing = map(json.loads, done.stdout.splitlines())

    assert done.returncode == 1
    over_http = (
        client_of(stopped.node, "admin").post("/predict", files={"file": films.film()}).json()
    )
    assert good == pytest.approx({"path": str(folder / "a.png"), **over_http}, abs=1e-5)
    assert empty == {
        "path": str(folder / "b.png"),
        "code": "unreadable",
        "detail": "The file is empty.",
    }
    assert missing["detail"] == "No such file or directory."


def test_import_train_and_rounds(stopped, tmp_path):
    films.write_hospital(tmp_path / "set" / "train", training=10, held_back=2, films_each=1)
    films.write_hospital(tmp_path / "set" / "test", 3, 0, films_each=1, first=500)
    (tmp_path / "set" / "train" / "NORMAL" / "[notes].txt").write_text("not a film")
    done = stopped.run("import", tmp_path / "set")

    assert "Added 14; already here 0; conflicting labels 0;" in done.stdout
    assert "left out as test images 3; skipped 1" in done.stdout
    assert "Validation needs 6 more held-back patients of one age band." in done.stdout
    assert "[notes].txt: The file is not an image" in done.stderr

    assert stopped.run("train", "--rounds", 2, "--epochs", 3).stdout == "1\n"
    assert stopped.run("train").stdout == "1\n"
    [report] = json.loads(stopped.run("rounds", "--json").stdout)
    assert (report["number"], report["state"], report["updates"]) == (1, "training", [])
    assert (report["recipe"]["rounds"], report["recipe"]["epochs"]) == (2, 3)
    assert "training" in stopped.run("rounds").stdout


def test_a_token_is_alone_on_stdout_and_a_password_can_be_reset(stopped):
    [token] = stopped.run("token", "pacs", "--role", "admin").stdout.splitlines()
    client, new = client_of(stopped.node), {"name": "chief", "role": "admin", "password": "x" * 12}
    client.post("/api/users", json=new, headers={"Authorization": f"Bearer {token}"})
    stopped.run("password", "chief", typed=f"{PASSWORD}\n" * 2)

    assert sign_in(client, "chief").status_code == 204


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "Training needs images of 10 more patients"),
        (["train", "--epochs", "0"], "epochs: It must be at least 1"),
        (["join", "pfi_abc"], "not a whole invitation"),
    ],
)
def test_a_failure_is_one_sentence(stopped, arguments, message):
    done = stopped.run(*arguments, check=False)

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_a_busy_port_is_named(stopped):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = stopped.run("serve", "--port", taken.getsockname()[1], check=False)

    assert done.returncode == 1
    assert "Address already in use" in done.stderr


def test_a_file_name_that_is_not_utf8_is_imported_and_reported(stopped, tmp_path):
    (tmp_path / "normal").mkdir()
    (tmp_path / "normal" / os.fsdecode(b"Zo\xeb.png")).write_bytes(films.film())
    [outcome] = map(
        json.loads, stopped.run("import", tmp_path / "normal", "--json").stdout.splitlines()
    )

    assert (os.fsencode(outcome["path"])[-7:], outcome["status"]) == (b"Zo\xeb.png", "added")


def test_models_backup_restore_and_audit(stopped, tmp_path, monkeypatch):
    def run(*arguments, home=stopped.node.home):
        return CliRunner().invoke(cli, list(map(str, arguments)), env={"PNEUMOFED_HOME": str(home)})

    [shipped] = json.loads(run("models", "--json").stdout)
    newer = serve_a_useless_model(stopped.node)
    assert shipped["id"] in run("rollback").stdout
    assert re.search(f"{shipped['id']} +pinned", run("models").stdout)
    assert run("pin", newer).exit_code == run("unpin").exit_code == 0
    monkeypatch.chdir(tmp_path)
    assert zipfile.is_zipfile(run("export", shipped["id"]).stdout.strip())
    assert run("export", shipped["id"]).exception.code == "file_exists"

    head = run("audit", "verify").stdout.strip()
    run("backup", "node.zip")
    assert "Restored" in run("restore", "node.zip", home=tmp_path / "new").stdout
    assert run("audit", "verify", "--head", head, home=tmp_path / "new").exit_code == 0
    assert "rewritten" in str(run("audit", "verify", "--head", "0" * 64).exception)
    assert run("doctor", home=tmp_path / "new").exit_code == 1
