"""A database that cannot hold a node gets one sentence, with the cause and the cure."""

import sqlite3
import sys

import psycopg
import pytest
from sqlalchemy import make_url

from app.cli import main
from app.operations import backups, doctor
from app.operations.findings import Health
from ml.progress import ignore_progress


@pytest.fixture
def assert_all_say(node, tmp_path, monkeypatch):
    backups.write(node, tmp_path / "node.zip", "a test", ignore_progress)

    def check(url, words):
        monkeypatch.setenv("PNEUMOFED_HOME", str(tmp_path / "new"))
        monkeypatch.setenv("PNEUMOFED_DATABASE_URL", url)
        [finding] = doctor.examine()
        assert (finding.check, finding.health) == ("database", Health.FAULT)
        assert words in finding.detail
        assert "\n" not in finding.detail
        for command in (["rounds"], ["worker"], ["restore", str(tmp_path / "node.zip")]):
            monkeypatch.setattr(sys, "argv", ["pneumofed", *command])
            with pytest.raises(SystemExit) as ended:
                main()
            assert ended.value.code == f"Error: {finding.detail}"
        return finding.detail

    return check


def test_an_old_sqlite(assert_all_say, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))

    assert "PNEUMOFED_DATABASE_URL" in assert_all_say("", "needs 3.35 or later")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_postgresql_database_that_is_not_utf8(assert_all_say, new_postgres_database, encoding):
    url = new_postgres_database(f"ENCODING '{encoding}' TEMPLATE template0")

    assert "--encoding=UTF8" in assert_all_say(url, f"is encoded in {encoding}")


@pytest.mark.parametrize("withheld", ["CREATE", "ALL"])
def test_a_user_without_rights_in_the_schema_is_told_a_cure_that_works(
    assert_all_say, new_postgres_database, make_node, withheld
):
    url, user = new_postgres_database(), f"without-{withheld}"
    as_user = str(make_url(url).set(username=user))
    with psycopg.connect(url, autocommit=True) as superuser:
        superuser.execute(f'CREATE USER "{user}"; REVOKE {withheld} ON SCHEMA public FROM PUBLIC')
        said = assert_all_say(as_user, f"user {user} may not create or change tables")
        superuser.execute(said.rpartition(": ")[2])

    assert make_node("cured", database_url=as_user).id
