"""Time the reading room's pages on a throwaway node with many studies.

python -m benchmarks.worklist --studies 100000
"""

import argparse
import random
import statistics
import tempfile
import uuid
from datetime import timedelta
from pathlib import Path

from fastapi.testclient import TestClient
from sqlalchemy import insert

from app.accounts import tokens
from app.accounts.roles import COMMAND_LINE, Role
from app.accounts.schemas import NewToken
from app.core.database import now
from app.core.node import Node
from app.core.settings import Settings
from app.models import registry
from app.operations.startup import open_node
from app.server.application import create_app
from app.studies.states import Result
from app.studies.tables import Image, Prediction, Study


def fill(node: Node, count: int) -> str:
    """A year of readings, nine in ten of them labelled. Returns a study's id."""
    draw, studies, images, predictions = random.Random(0), [], [], []
    with node.transaction() as session:
        version = registry.require_served(session)
        for number in range(count):
            probability, key = draw.random(), uuid.UUID(int=draw.getrandbits(128)).hex
            result = Result.PNEUMONIA if probability >= version.threshold else Result.NORMAL
            name, read_at = f"IMG{number}", now() - timedelta(365 * (1 - number / count))
            study = {"id": key, "file_name": name}
            images.append(
                {**study, "study_id": key, "digest": key, "pixel_digest": key, "is_dicom": False}
            )
            study |= {"search_text": f"mrn-{number}\n{name.lower()}", "result": result}
            answer = {"label": result, "probability": probability, "threshold": version.threshold}
            priority = Prediction(**answer).priority
            standing = {"priority": priority, "read_at": read_at}
            studies.append({**study, **standing, "verdict": result if number % 10 else None})
            origin = {"model_version": version.id, "requested_by": "benchmark", "made_at": read_at}
            predictions.append({"image_id": key, "file_name": name, **answer, **origin})
        session.execute(insert(Study), studies)
        session.execute(insert(Image), images)
        session.execute(insert(Prediction), predictions)
    return key


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100_000)
    count = parser.parse_args().studies
    with tempfile.TemporaryDirectory() as home:
        node = open_node(Settings(home=Path(home), database_url=None))
        study = fill(node, count)
        with node.transaction() as session:
            token = tokens.issue(
                session, NewToken(name="benchmark", role=Role.ADMIN), COMMAND_LINE
            ).token
        client = TestClient(create_app(node), headers={"Authorization": f"Bearer {token}"})
        for name, path, search in (
            ("the first page", "/", ""),
            ("the last page of all", "/?review=all&page=1000000", ""),
            ("a study, with its neighbours", f"/studies/{study}", ""),
            ("a search", "/?review=all", f"mrn-{count - 1}"),
            ("monitoring", "/monitoring", ""),
        ):
            answers = (client.get(path, headers={"X-Search": search}) for _ in range(7))
            seconds = statistics.median(
                each.raise_for_status().elapsed.total_seconds() for each in answers
            )
            print(f"{name}: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    main()
