"""Schemathesis against every documented route. `--hypothesis-profile=thorough` tries far more."""

import hypothesis
import pytest
import schemathesis
from schemathesis.checks import not_a_server_error

from app.node import Node
from app.settings import Settings
from tests.support import films
from tests.support.nodes import predict
from tests.support.scripted_hub import ScriptedHub, tally

pytestmark = pytest.mark.xdist_group("fuzzing")


@pytest.fixture(scope="module")
def busy_hub(tmp_path_factory):
    """With a study, a version and an open round, so that routes get past their 404."""
    home = tmp_path_factory.mktemp("fuzzed")
    hub = ScriptedHub(Node(Settings(home=home, shipped_model=False, scope_check=False)))
    hub.site = hub.add_site("North")
    hub.start(rounds=2, input_size=64)
    version = hub.play_round(hub.site, tally())["version"]
    hub.known = {
        "study_id": predict(hub.admin, films.film()).json()["id"],
        "version_id": version,
        "digest": hub.stored_round(1).aggregate_weights,
        "number": 2,
    }
    return hub


@pytest.fixture(scope="module")
def api(busy_hub):
    return schemathesis.openapi.from_asgi("/openapi.json", busy_hub.admin.app)


# These three would end the callers' access, or wait, and so spoil the other cases.
schema = schemathesis.pytest.from_fixture("api").exclude(
    name=["DELETE /api/tokens/{token_id}", "DELETE /api/sites/{site_id}", "DELETE /hub/membership"]
)


@schema.parametrize()
@hypothesis.settings(max_examples=hypothesis.settings().max_examples // 6)
def test_no_request_is_a_server_error(case, busy_hub):
    caller = busy_hub.site.http if case.path.startswith("/hub/") else busy_hub.admin
    headers = {name: caller.headers[name] for name in ("Authorization", "Pneumofed-Protocol")}
    case.call_and_validate(headers=headers, checks=[not_a_server_error])
    if case.method != "DELETE" and (real := busy_hub.known.keys() & (case.path_parameters or {})):
        case.path_parameters |= {name: busy_hub.known[name] for name in real}
        case.call_and_validate(headers=headers, checks=[not_a_server_error])
