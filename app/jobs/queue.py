"""The Celery broker: a SQLite file unless the settings name Redis."""

from urllib.parse import quote

from celery import Celery
from kombu.transport.sqlalchemy import Transport
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.core.lock import take_lock
from app.core.node import Node
from app.jobs.tables import Job, JobKind, JobState


class EmbeddedTransport(Transport):
    # As a transport option it would also be passed on to SQLAlchemy, which refuses it.
    polling_interval = 0.1


def celery_app(node: Node) -> Celery:
    app = Celery("pneumofed", set_as_current=False)
    app.conf.update(
        broker_url=node.settings.broker_url,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        # Its own queue, so that two nodes pointed at one Redis cannot take each other's tasks.
        task_default_queue=f"pneumofed-{node.id}",
        task_ignore_result=True,
        worker_enable_remote_control=False,
    )
    if not node.settings.broker_url:
        app.conf.broker_url = f"sqlite:///{quote(str(node.home / 'broker.sqlite'))}"
        app.conf.broker_transport = f"{__name__}:{EmbeddedTransport.__name__}"
        with node.starting_alone(), app.connection() as connection:
            connection.default_channel.queue_declare(app.conf.task_default_queue)
    return app


def task_name(kind: JobKind) -> str:
    return f"pneumofed.{kind}"


def send(app: Celery, job: Job) -> None:
    app.send_task(task_name(job.kind), args=[job.id])


def forget_delivered(session: Session, node: Node) -> None:
    """The embedded transport keeps delivered messages, so empty it whenever no job needs one."""
    take_lock(session)
    if (
        not node.settings.broker_url
        and session.scalar(select(Job.id).filter_by(state=JobState.QUEUED).limit(1)) is None
    ):
        app = node.service(celery_app)
        with app.connection() as connection:
            connection.default_channel.queue_purge(app.conf.task_default_queue)
