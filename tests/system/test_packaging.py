import os
import re
import shutil
import subprocess
import sys
import tomllib
from ipaddress import ip_network
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from typer.testing import CliRunner

from app.cli import cli, main
from app.core import platforms
from app.core.settings import Settings
from tests.support import films

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_a_node_installed_from_the_wheel_has_its_pages_migrations_and_weights(
    live_node, tmp_path, monkeypatch
):
    installed, elsewhere = tmp_path / "installed", tmp_path / "elsewhere"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--no-index", "--target", installed, ROOT], check=True)
    for decoy in ("app", "worker"):
        (elsewhere / decoy).mkdir(parents=True)
        (elsewhere / decoy / "__init__.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.chdir(elsewhere)
    monkeypatch.setenv("PYTHONPATH", str(installed))
    where = (
        "import app, frontend, migrations, ml, worker as w; print(app, frontend, migrations, ml, w)"
    )
    origins = subprocess.check_output([sys.executable, "-P", "-c", where], text=True)
    assert origins.count(f"{installed}{os.sep}") == 5
    assert sorted(os.listdir(installed / "share/pneumofed")) == sorted(os.listdir(ROOT / "deploy"))

    live = live_node()
    live.node.engine.dispose()
    for stored in live.node.home.glob("node.sqlite*"):
        stored.unlink()  # So that the installed copy has to migrate, and to find its weights.
    live.start().ready()

    assert live.api.post("/predict", files={"file": films.film()}).status_code == 200
    for path in ("/", "/training", "/static/base.css", "/static/swagger/swagger-ui.css"):
        assert live.api.get(path).status_code == 200


def test_the_lock_pins_every_dependency_within_its_range():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    locked = {canonicalize_name(name): version for name, version in pins.items()}

    for wanted in map(
        Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]
    ):
        assert locked[canonicalize_name(wanted.name)] in wanted.specifier, wanted


def test_compose_sets_only_real_settings_and_publishes_only_dicom_beyond_loopback():
    services = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
    known = {f"PNEUMOFED_{name.upper()}" for name in Settings.model_fields}

    for name in ("api", "worker"):
        ours = {key for key in services[name]["environment"] if key.startswith("PNEUMOFED_")}
        assert {"PNEUMOFED_DATABASE_URL", "PNEUMOFED_BROKER_URL"} <= ours <= known
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"api": ["127.0.0.1:8000:8000", "11112:11112"]}


def test_compose_trusts_only_its_own_small_subnet_and_the_worker_calls_over_it():
    compose = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())
    api, worker = compose["services"]["api"], compose["services"]["worker"]
    [addresses] = compose["networks"]["default"]["ipam"]["config"]
    [alias] = api["networks"]["default"]["aliases"]

    assert api["environment"]["PNEUMOFED_PROXY"] == addresses["subnet"]
    assert ip_network(re.fullmatch(r"\$\{\w+:-(.+)\}", addresses["subnet"])[1]).prefixlen == 28
    assert worker["environment"]["PNEUMOFED_API_URL"] == f"http://{alias}:8000"


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit, written = tmp_path / "pneumofed.service", (ROOT / "deploy/pneumofed.service").read_text()
    unit.write_text(written.replace("/opt/pneumofed/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stderr  # A misspelt setting is only a warning.


def test_the_services_environment_file_names_only_real_settings():
    named = re.findall(r"PNEUMOFED_(\w+)", (ROOT / "deploy/pneumofed.env").read_text())

    assert {"home"} <= {name.lower() for name in named} <= set(Settings.model_fields)


def test_version():
    done = CliRunner().invoke(cli, ["--version"])

    assert (done.exit_code, done.stdout) == (0, f"pneumofed {PROJECT['version']}\n")


def test_pip_and_the_command_accept_the_same_pythons():
    for minor in range(8, 17):
        is_accepted = platforms.python_fault((3, minor)) is None
        assert is_accepted == (f"3.{minor}" in SpecifierSet(PROJECT["requires-python"]))
        assert is_accepted == (
            f"Programming Language :: Python :: 3.{minor}" in PROJECT["classifiers"]
        )


@pytest.mark.parametrize(
    ("system", "release", "processor", "is_supported"),
    [
        ("Linux with glibc", "2.28", "x86_64", True),
        ("Linux with glibc", "2.17", "x86_64", False),
        ("Linux with glibc", "2.34", "aarch64", False),
        ("Linux without glibc", "", "x86_64", False),
        ("macOS", "14.6.1", "arm64", True),
        ("macOS", "15.0", "x86_64", False),
        ("Windows", "", "AMD64", False),
    ],
)
def test_which_systems_are_supported(system, release, processor, is_supported):
    assert (platforms.system_fault(system, release, processor) is None) == is_supported


def test_the_command_stops_on_an_unsupported_system(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Windows")

    with pytest.raises(SystemExit, match=r"does not run on Windows .* It needs Linux"):
        main()
