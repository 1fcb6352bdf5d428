from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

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
