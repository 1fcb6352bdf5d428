"""Several hospitals on one machine, each a real `pneumofed serve` with its own home."""

import os
import secrets
import string
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

from app.accounts import tokens, users
from app.accounts.roles import COMMAND_LINE, Role
from app.accounts.schemas import NewToken, NewUser
from app.cli.following import follow
from app.cli.importing import print_outcome
from app.cli.terminal import remarks, with_progress
from app.core import processes
from app.core.errors import InvalidInput, Problem
from app.core.settings import Settings
from app.core.tables import NodeRecord
from app.data import importing, planning, sources
from app.data.planning import PlannedImage
from app.data.sources import Source
from app.hub import members
from app.models.tables import ServingState
from app.models.version import MAX_INPUT_SIZE
from app.operations import membership, training
from app.operations.startup import open_node
from app.protocol.recipe import RecipeRequest
from app.site import adoption, participation
from app.site.participation import Participation, PrivacyChoices
from app.studies import cohorts
from ml.federated.masking import FEWEST_SITES
from ml.patients import MIN_PATIENTS, Split, deal, patient_from_file_name


class Hospital:
    def __init__(self, letter: str, root: Path) -> None:
        self.name = f"Hospital {letter.upper()}"
        # Never the operator's own database, broker or certificate, whatever the environment names.
        unset = dict.fromkeys(
            ["database_url", "broker_url", "api_url", "tls_certificate", "tls_key"]
        )
        self._settings = unset | {"shipped_model": "0", "home": str(root / f"hospital-{letter}")}
        self.node = open_node(Settings(**self._settings))  # type: ignore[arg-type]
        self._log = self.node.home / "serve.log"

    def start(self, threads: int, cleanup: ExitStack) -> None:
        settings = {
            f"PNEUMOFED_{name.upper()}": value or "" for name, value in self._settings.items()
        }
        self._process = subprocess.Popen(
            processes.python_module("app", "serve", "--port", "0"),
            env=processes.child_environment() | settings | {"OMP_NUM_THREADS": str(threads)},
            stdout=cleanup.enter_context(self._log.open("wb")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        cleanup.callback(processes.stop, self._process, 30)

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def check_running(self) -> None:
        if self._process.poll() is not None:
            raise Problem("node_stopped", f"{self.name} has stopped. See {self._log}.")

    @property
    def url(self) -> str:
        with self.node.transaction() as session:
            return NodeRecord.of(session).url

    def versions(self) -> ServingState:
        with self.node.transaction() as session:
            return ServingState.of(session)


def run(data: Path, count: int, recipe: RecipeRequest, keep_serving: bool) -> bool:
    """True if the run ended well."""
    began = time.monotonic()
    processes.exit_on_sigterm()
    source = sources.on_disk(data)
    shares = _divide(source, count)
    demos = Settings().private_folder("demo")
    root = Path(tempfile.mkdtemp(dir=demos, prefix=time.strftime("%Y%m%d-%H%M-")))
    hospitals = [Hospital(letter, root) for letter in string.ascii_lowercase[:count]]
    hub = hospitals[0]

    def check_running() -> None:
        for hospital in hospitals:
            hospital.check_running()

    def wait_until(condition: Callable[[], bool]) -> None:
        while not condition():
            check_running()
            time.sleep(0.5)

    with ExitStack() as cleanup:
        for hospital in hospitals:
            hospital.start(max((os.cpu_count() or 1) // count, 1), cleanup)
        for hospital in hospitals:  # These run first: signal every node before waiting for any.
            cleanup.callback(hospital.ask_to_stop)
        _import(source, dict(zip(hospitals, shares, strict=True)))
        wait_until(lambda: all(hospital.node.is_serving() for hospital in hospitals))
        _federate(hub, hospitals[1:])
        _give_access(hospitals)
        wait_until(lambda: _all_ready(hub))

        opening = training.train(hub.node, recipe, COMMAND_LINE.actor)
        ended_well = follow(hub.node, opening.run_id, check_running)
        wait_until(lambda: all(_has_caught_up(hospital, hub) for hospital in hospitals))
        minutes, seconds = divmod(round(time.monotonic() - began), 60)
        print(f"The run ended after {minutes} min {seconds} s. {_serving(hospitals)}", flush=True)
        if keep_serving:
            print("The nodes keep serving until you press Ctrl-C.", flush=True)
            wait_until(lambda: False)
    return ended_well


def _divide(source: Source, count: int) -> list[list[PlannedImage]]:
    steps = planning.plan(source).steps
    wanted = {step.path: step for step in steps if isinstance(step, PlannedImage) and step.label}
    if not wanted:
        detail = "There are no training images in folders named normal or pneumonia."
        raise InvalidInput("not_enough_data", detail)
    patients = {
        path: step.patient or patient_from_file_name(Path(path).name) or path
        for path, step in wanted.items()
    }
    return [[wanted[path] for path in hand] for hand in deal(patients, count)]


def _import(source: Source, shares: dict[Hospital, list[PlannedImage]]) -> None:
    pool = ThreadPoolExecutor(os.cpu_count())
    imports = [
        pool.submit(importing.import_image, hospital.node, image, source.read, COMMAND_LINE)
        for turn in zip_longest(*shares.values())
        for hospital, image in zip(shares, turn, strict=True)
        if image
    ]
    try:
        for pending in with_progress(imports, "Importing"):
            print_outcome(pending.result(), as_json=False)
    finally:
        pool.shutdown(cancel_futures=True)
    for hospital in shares:
        _check_data(hospital)


def _check_data(hospital: Hospital) -> None:
    with hospital.node.transaction() as session:
        counts = cohorts.summary(session)
    if counts[Split.TRAINING].patients_needed:
        detail = f"Each hospital needs {MIN_PATIENTS} training patients. Use fewer --sites."
        raise InvalidInput("not_enough_data", detail)
    splits = ", ".join(f"{each.patients} {split}" for split, each in counts.items())
    remarks.print(f"{hospital.name} has these patients: {splits}.")


def _federate(hub: Hospital, others: list[Hospital]) -> None:
    with hub.node.transaction() as session:
        membership.rename(session, members.own_site(session).id, hub.name)
    for hospital in others:
        new = members.NewInvitation(name=hospital.name, url=hub.url)
        with hub.node.transaction() as session:
            issued = members.invite(session, hub.node.settings, new)
        too_few_to_mask = 1 + len(others) < FEWEST_SITES
        membership.join(hospital.node, issued.invitation, COMMAND_LINE.actor, too_few_to_mask)
    for hospital in (hub, *others):
        choice = Participation(automatic=hospital is not hub, max_input_size=MAX_INPUT_SIZE)
        with hospital.node.transaction() as session:
            participation.choose(session, hospital.node, choice)
            participation.choose_privacy(
                session, hospital.node, PrivacyChoices(max_validations=1000)
            )


def _give_access(hospitals: list[Hospital]) -> None:
    password = secrets.token_urlsafe(12)
    for hospital in hospitals:
        with hospital.node.transaction() as session:
            users.create(session, NewUser(name="admin", role=Role.ADMIN, password=password))
            issued = tokens.issue(
                session, NewToken(name="demo", role=Role.RADIOLOGIST), COMMAND_LINE
            )
        print(f"\n{hospital.name}  {hospital.url}")
        print(f"  home   {hospital.node.home}\n  token  {issued.token}")
    print(f"\nSign in at any of them as admin, with the password {password}\n", flush=True)


def _all_ready(hub: Hospital) -> bool:
    with hub.node.transaction() as session:
        sites = members.sites(session)
    return all(site.can_train and (site.own or site.automatic) for site in sites)


def _has_caught_up(hospital: Hospital, hub: Hospital) -> bool:
    with hospital.node.transaction() as session:
        knows = ServingState.of(session).promoted_version_id == hub.versions().promoted_version_id
        busy = training.has_open_round(session) or adoption.is_pending(session)
        return knows and not busy and bool(training.rounds(session))


def _serving(hospitals: list[Hospital]) -> str:
    versions = {hospital.name: hospital.versions().served_version_id for hospital in hospitals}
    if len(distinct := set(versions.values())) > 1:
        return " ".join(f"{name} serves {each or 'nothing'}." for name, each in versions.items())
    [version] = distinct
    return f"Every node serves version {version}." if version else "No version is served."
