import os
import re
from pathlib import Path

import hypothesis
import pytest

from tests.support import services
from tests.support.nodes import LiveNode, client_of, open_test_node
from tests.support.provider import Provider
from tests.support.scripted_hub import ScriptedHub

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), max_examples=600
)
hypothesis.settings.load_profile("quick")

REAL_IMAGES = os.environ.get("PNEUMOFED_TEST_DATA")
SKIPS_FAIL = bool(os.environ.get("PNEUMOFED_TEST_NO_SKIPS"))

# The settings of a developer's own node must never reach a test.
for variable in [name for name in os.environ if re.match("PNEUMOFED_(?!TEST_)", name)]:
    del os.environ[variable]

os.environ["OMP_NUM_THREADS"] = "1"  # For PyTorch, since several tests run at once.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and SKIPS_FAIL:
        report.outcome, report.longrepr = "failed", f"No skip is allowed. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def real_images():
    if not REAL_IMAGES:
        pytest.skip("PNEUMOFED_TEST_DATA does not name the folder of real X-rays")
    return Path(REAL_IMAGES).resolve()


@pytest.fixture(scope="session")
def redis_url():
    with services.Redis() as server:
        yield server.url


@pytest.fixture(scope="session")
def new_postgres_database():
    with services.Postgres() as server:
        yield server.new_database


@pytest.fixture(scope="session")
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def make_node(tmp_path):
    made = []

    def make(name="node", **settings):
        made.append(open_test_node(**{"home": tmp_path / name, "shipped_model": False, **settings}))
        return made[-1]

    yield make
    for node in made:
        node.engine.dispose()


@pytest.fixture
def node(make_node):
    return make_node()


@pytest.fixture
def admin(node):
    return client_of(node, "admin")


@pytest.fixture
def hub(node):
    return ScriptedHub(node)


@pytest.fixture
def serving_node(make_node):
    return make_node(shipped_model=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    if request.param == "sqlite":
        return None
    return request.getfixturevalue("new_postgres_database")()


@pytest.fixture
def live_node(tmp_path):
    made = []

    def make(name="node", **settings):
        made.append(LiveNode(tmp_path / name, **settings))
        return made[-1]

    yield make
    for live in made:
        live.kill()
        live.node.engine.dispose()
        if live.log.exists():
            print(f"--- {live.log}\n{live.log.read_text()}")
