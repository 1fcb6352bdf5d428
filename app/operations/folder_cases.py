"""Measuring a labelled folder, zip or table that is not on the node. Nothing is stored."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import PurePosixPath

from app.core.errors import InvalidInput
from app.core.node import Node
from app.data import outcomes, planning
from app.data.keyed_rows import KeyedRows
from app.data.outcomes import Outcome
from app.data.planning import PlannedImage
from app.data.sources import Source
from app.models import measuring
from app.models.serving import Known
from app.models.version import ModelVersion
from app.studies import identity
from app.validation.cases import Case, LabelledFilm, Sample
from app.validation.training_history import TrainingHistory
from ml.imaging import decoding
from ml.patients import patient_key
from ml.progress import Progress
from ml.refusals import RefusedImage
from ml.runtime.cores import SERVING_THREADS


def measure(
    node: Node,
    version: ModelVersion,
    source: Source,
    progress: Progress,
    history: TrainingHistory | None = None,
) -> tuple[Sample, list[Outcome]]:
    """Also returns what was skipped. With a `history`, copies and trained-on films are left out."""
    plan = planning.plan(source, with_test=True)
    wanted = [step for step in plan.steps if isinstance(step, PlannedImage)]
    sample, skipped = Sample(), [step for step in plan.steps if isinstance(step, Outcome)]
    if not wanted:
        why = f" {skipped[0].path}: {skipped[0].detail}" if skipped else ""
        raise InvalidInput("no_images", f"There are no labelled images.{why}")
    if not history and len({step.held_out for step in wanted}) > 1:
        raise InvalidInput("mixed_splits", "It holds test images beside others. Name one folder.")

    seen: dict[str, Case] = {}
    with ThreadPoolExecutor(SERVING_THREADS) as pool:
        results = pool.map(lambda step: _case(node, version, source, step, plan.keyed), wanted)
        try:
            for done, (key, case) in enumerate(results):
                progress(done / len(wanted))
                if isinstance(case, Outcome):
                    skipped.append(case)
                    sample.left_out[key] += 1
                elif history and history.includes(key, case.film.patient):
                    sample.left_out["trained_on"] += 1
                elif history and seen.setdefault(key, case) is not case:
                    sample.left_out["duplicate"] += 1
                else:
                    sample.cases.append(case)
        finally:
            pool.shutdown(cancel_futures=True)
    return sample, skipped


def _case(
    node: Node, version: ModelVersion, source: Source, wanted: PlannedImage, keyed: KeyedRows | None
) -> tuple[str, Case | Outcome]:
    """The film's pixel digest and its case, or the reason why it is left out and what to say."""
    path = PurePosixPath(wanted.path)
    try:
        content = source.read(path)
        with planning.settled(wanted, content, keyed, with_test=True) as step:
            if isinstance(step, Outcome):
                return "unlabelled", step
            if not step.label or not (finding := step.label.finding):
                return "unlabelled", outcomes.skipped(path, "It is labelled unsure.")
            film = decoding.decode(content)
    except RefusedImage as refusal:
        return refusal.code, outcomes.skipped(path, str(refusal))
    said = identity.of_file(film.metadata, step.stated, path, overrule=True)
    patient = patient_key(said.patient_id) if said.patient_id else wanted.path
    known = Known.from_tags(replace(said, rendition=film.rendition), step.age_years)
    labelled = LabelledFilm(wanted.path, patient, finding, known)
    return film.pixel_digest(), Case(labelled, measuring.measure(node, version, film))
