"""Filling a node's database with a year of work, without any film being drawn or scored."""

import json
import random
import uuid
from collections import defaultdict
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy import update
from sqlalchemy.orm import Session

from app.audit.tables import ChainHead, Entry, Topic
from app.core.database import Json, Table, now
from app.hub import members
from app.hub.tables import Assignment, Round, Run, Site
from app.models import registry
from app.models.tables import ServingState
from app.models.version import ModelVersion
from app.protocol.recipe import RecipeRequest
from app.protocol.reports import Results, SiteResult
from app.protocol.states import RoundState, RunEnding, Stage, WorkState
from app.studies.states import Result, Use, Verdict
from app.studies.tables import Image, Labelling, Prediction, Study
from ml.evaluation.metrics import Tally
from ml.patients import Split, split_of
from ml.scope.age_bands import AgeBand

YEAR = timedelta(days=365)
MACHINES = 6
ROUNDS_IN_A_RUN = 20
_STUDIES_AT_ONCE = 5000

Rows = dict[type[Table], list[Json]]


def cohort_scores() -> Json:
    """What a site says of one age band's held-back patients."""
    sick = np.arange(100) % 2
    counts = asdict(Tally.of(np.random.default_rng(0).normal(8 * sick - 4, 2), sick))
    centre = registry.shipped().scope.covered[0].centre
    return {"candidate": counts, "baseline": counts, "centre": centre}


def add_rounds(session: Session, count: int) -> list[ModelVersion]:
    """Of three sites. Returns the versions that were served in turn, which are every other."""
    others = [Site(name=name, credential_hash=name) for name in ("North", "South")]
    session.add_all(others)
    sites, version = members.sites(session), registry.require_served(session)
    recipe = RecipeRequest(rounds=ROUNDS_IN_A_RUN).resolve(version).model_dump(mode="json")
    covered = [version.scope.covered[0]] * len(sites)
    same = dict(version) | {"scope": replace(version.scope, covered=covered)}
    scored = {"metrics": version.metrics, "baseline": version.metrics, "shortfall": None}
    by_site = [SiteResult(site=site.name, age_band=AgeBand.ADULT, **scored) for site in sites]
    results = Results(validation=version.metrics, baseline=version.metrics, by_site=by_site)
    delivered = {
        Stage.TRAIN: {"examples": 1000, "loss": 0.3, "delta": version.weights, "norm": 1},
        Stage.VALIDATE: {"cohorts": {AgeBand.ADULT: cohort_scores()}},
    }
    rows: Rows = defaultdict(list)
    served = [version]
    for number in range(1, count + 1):
        run, position = divmod(number - 1, ROUNDS_IN_A_RUN)
        base, at, is_promoted = version, _moment(number, count), number % 2 == 0
        # Only the newest versions still have their weights, as after pruning.
        weights = same["weights"] if count - number < 6 else f"{number:064x}"
        own = {"origin": f"Round {number}", "parent": base.id, "weights": weights}
        version = ModelVersion(**{name: (same | own)[name] for name in ModelVersion.model_fields})
        stored = registry.add(session, version)
        stored.added_at, stored.passed_gate = at, is_promoted
        if is_promoted:
            stored.replaced_id = served[-1].id
            served.append(version)
        if position == 0:
            rows[Run].append({"id": run + 1, "recipe_json": recipe, "starter_id": sites[0].id})
        is_last = position + 1 == ROUNDS_IN_A_RUN or number == count
        rows[Round].append(
            {"number": number, "run_id": run + 1, "position": position + 1}
            | {"state": RoundState.CLOSED, "opened_at": at, "ended_at": at, "served": is_promoted}
            | {"base_version_id": base.id, "version_id": version.id, "outcome": "It was judged."}
            | {"results_json": results.model_dump(mode="json")}
            | {"run_ending": RunEnding.COMPLETED if is_last else None}
        )
        rows[Assignment] += [
            {"round_number": number, "site_id": site.id, "stage": stage, "result": result}
            | {"state": WorkState.DONE, "progress": 1, "active_at": at}
            for site in sites
            for stage, result in delivered.items()
        ]
    _insert(session, rows)
    state = ServingState.of(session)
    state.served_version_id = state.promoted_version_id = served[-1].id
    return served


def add_studies(session: Session, count: int, versions: list[ModelVersion]) -> str:
    """Each was scored and viewed, and nine in ten were labelled. Returns the last one's id."""
    draw, rows = random.Random(0), defaultdict[type[Table], list[Json]](list)
    entries = ChainHead.of(session).length
    for number in range(count):
        version, at = versions[number * len(versions) // count], _moment(number, count)
        key = _add_study(rows, draw, number, version, at)
        deeds = [(Topic.STUDY, "scored image"), (Topic.VIEW, "viewed study")]
        for topic, action in deeds + [(Topic.STUDY, "labelled study")] * bool(number % 10):
            entries += 1
            rows[Entry].append(
                {"number": entries, "at": at, "actor": f"user reader-{number % 20}", "topic": topic}
                | {"action": action, "subject": key, "hash": key * 2}
                | {"detail": json.dumps({"image": key, "version": version.id})}
            )
        if number % _STUDIES_AT_ONCE == 0:
            _insert(session, rows)
    _insert(session, rows)
    session.execute(update(ChainHead).values(length=entries))
    return key


def _add_study(
    rows: Rows, draw: random.Random, number: int, version: ModelVersion, at: datetime
) -> str:
    key, probability = uuid.UUID(int=draw.getrandbits(128)).hex, draw.random()
    result = Result.PNEUMONIA if probability >= version.threshold else Result.NORMAL
    verdict = (result if draw.random() < 0.9 else draw.choice(list(Verdict)[:3])).value
    name, patient, labelled = f"IMG{number}", f"mrn-{number * 2 // 3}", bool(number % 10)
    split = split_of(patient) if labelled else None
    both = {"id": key, "file_name": name, "added_at": at, "patient": patient}
    both |= {"verdict": verdict if labelled else None}
    answer = {"label": result, "probability": probability, "threshold": version.threshold}
    rows[Study].append(
        both
        | {"patient_id": patient, "patient_name": f"Patient, {number}", "taken_on": at.date()}
        | {"accession_number": f"A{number}", "accession_key": f"a{number}"}
        | {"study_instance_uid": f"2.25.{number}", "result": result, "read_at": at}
        | {"search_text": f"{patient}\na{number}\n2.25.{number}\npatient, {number}\nimg{number}"}
        | {"priority": 4 * (result == Result.PNEUMONIA) + probability}
    )
    rows[Image].append(
        both
        | {"study_id": key, "digest": key * 2, "pixel_digest": key * 2, "is_dicom": True}
        | {"view": "PA", "machine": f"Room {draw.randrange(MACHINES)}", "age_years": 50}
        | {"split": split, "use": Use.IN_USE if labelled else Use.WAITING}
        | {"age_band": None if split in (None, Split.TRAINING) else AgeBand.ADULT}
        | {"last_round": 1 if split == Split.TRAINING else None}
    )
    rows[Prediction].append(
        {"image_id": key, "file_name": name, "model_version": version.id, "made_at": at}
        | {"requested_by": "PACS", "age_band": AgeBand.ADULT, "age_years": 50, **answer}
    )
    if labelled:
        reader = f"reader-{number % 20}"
        rows[Labelling].append(
            {"study_id": key, "label": verdict, "imported": False, "labelled_at": at}
            | {"labelled_by": reader, "actor": f"user {reader}"}
        )
    return key


def _moment(number: int, count: int) -> datetime:
    return now() - YEAR * (1 - number / count)


def _insert(session: Session, rows: Rows) -> None:
    session.flush()
    for kind, some in rows.items():
        table: Any = kind.__table__
        if some:
            session.execute(table.insert(), some)
            some.clear()
