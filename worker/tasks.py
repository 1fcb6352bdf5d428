import os
import threading

from celery import Celery

from app.core.node import Node
from app.hub import tasks as hub
from app.jobs import running
from app.jobs.queue import celery_app, task_name
from app.jobs.tables import JobKind
from app.operations import validating
from app.site import adoption, masked_updates
from app.site import tasks as site
from worker.renewal import Activity

NICENESS = max(10, os.getpriority(os.PRIO_PROCESS, 0))
"""A radiologist's film comes before training."""
WORK: dict[JobKind, running.Work] = {
    JobKind.PREPARE: hub.prepare,
    JobKind.TRAIN: site.train,
    JobKind.MASK: masked_updates.upload,
    JobKind.RELEASE: masked_updates.release,
    JobKind.AGGREGATE: hub.aggregate,
    JobKind.VALIDATE: site.validate,
    JobKind.MEASURE: validating.measure,
    JobKind.TRY: adoption.validate_locally,
}


def create_worker(node: Node, stopping: threading.Event, activity: Activity) -> Celery:
    app = celery_app(node)

    def register(kind: JobKind) -> None:
        def task(job_id: str) -> None:
            os.setpriority(os.PRIO_PROCESS, 0, NICENESS)
            with activity.task():
                running.run(node, job_id, WORK[kind], stopping)

        app.task(task, name=task_name(kind), shared=False)

    for kind in JobKind:
        register(kind)
    return app
