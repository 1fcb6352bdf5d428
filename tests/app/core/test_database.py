from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app.core import database
from app.jobs.queue import celery_app
from app.operations.schema import metadata
from tests.support.nodes import client_of


def test_the_migrations_build_exactly_the_declared_tables(make_node, database_url):
    with make_node(database_url=database_url).engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_node_opens_again_as_it_was(make_node, database_url):
    first = make_node("a home with 100% odd? characters", database_url=database_url)
    client_of(first, "radiologist")
    again = make_node(first.home.name, database_url=database_url)

    celery_app(again)

    assert (again.home / "broker.sqlite").exists()
    assert again.id == first.id
    assert len(client_of(again, "admin").get("/api/tokens").json()) == 2


def test_alembic_runs_only_for_a_schema_that_is_behind(make_node, database_url, monkeypatch):
    node, asked = make_node(database_url=database_url), []
    monkeypatch.setattr(command, "upgrade", lambda _config, revision: asked.append(revision))
    with node.engine.begin() as connection:
        database.migrate(connection)
        assert asked == []
        for revision in ("0007", "9999"):  # An older release's, and a newer one's.
            connection.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{revision}'")
            database.migrate(connection)

    assert asked == ["head", "head"]
