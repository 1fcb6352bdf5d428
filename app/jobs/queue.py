"""The Celery broker: a SQLite file unless the settings name Redis."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from celery import Celery
from kombu.transport.sqlalchemy import Transport as EmbeddedTransport

from app.jobs.tables import Job, JobKind
from app.node import Node

EMBEDDED_POLL_SECONDS = 0.1


def celery_app(node: Node) -> Celery:
    embedded = f"sqla+sqlite:///{quote(str(_embedded_file(node)))}"
    app = Celery("pneumofed", set_as_current=False)
    app.conf.update(
        broker_url=node.settings.broker_url or embedded,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # Its own queue, so that two nodes pointed at one Redis cannot take each other's tasks.
        task_default_queue=f"pneumofed-{node.id}",
        task_ignore_result=True,
        worker_enable_remote_control=False,
    )
    if not node.settings.broker_url:
        # As a transport option it would also be passed on to SQLAlchemy, which refuses it.
        EmbeddedTransport.polling_interval = EMBEDDED_POLL_SECONDS
        with node.starting_alone(), app.connection() as connection:
            connection.default_channel.queue_declare(app.conf.task_default_queue)
    return app


def task_name(kind: JobKind) -> str:
    return f"pneumofed.{kind}"


def send(app: Celery, job: Job) -> None:
    app.send_task(task_name(job.kind), args=[job.id])


def forget_delivered(node: Node) -> None:
    """The embedded transport only hides a message once it has delivered it."""
    if not node.settings.broker_url and _embedded_file(node).exists():
        with closing(sqlite3.connect(_embedded_file(node))) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")


def _embedded_file(node: Node) -> Path:
    return node.home / "broker.sqlite"
