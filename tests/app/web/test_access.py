"""Each kind of caller reaches only what it needs."""

import re

import pytest

from app.server.application import ROUTERS
from tests.support.nodes import PASSWORD, client_of, problem_of, sign_in
from tests.support.scripted_hub import ScriptedHub

OPEN = {
    "GET /healthz",
    "GET /readyz",
    "GET /docs",
    "GET /sign-in",
    "GET /sign-on",
    "GET /sign-on/callback",
    "GET /setup",
    "POST /api/setup",
    "POST /api/session",
    "POST /hub/members",
}
SENDING = {
    "POST /predict",
    "POST /predict/batch",
    "POST /dicomweb/studies",
    "POST /dicomweb/studies/9",
}
READING = SENDING | {
    "GET /",
    "GET /studies/9",
    "GET /api/studies",
    "GET /api/studies/9",
    "POST /api/uploads",
    "PUT /api/studies/9/frontal",
    "DELETE /api/studies/9/frontal",
    "GET /studies/9/report",
    "GET /api/studies.csv",
    "GET /api/studies/9/image",
    "GET /api/studies/9/preview",
    "POST /api/studies/9/preview",
    "GET /api/studies/9/heatmap",
    "GET /api/studies/9/activation",
    "PUT /api/studies/9/label",
    "GET /api/changes",
    "GET /api/models/served",
    "GET /api/models/9",
}
OWN_ACCOUNT = {"GET /account", "PUT /api/password", "DELETE /api/session"}
ROUTES = {
    f"{method} {re.sub(r'{.*?}', '9', route.path)}"
    for router in ROUTERS
    for route in router.routes
    for method in route.methods
}
SIGNING_OFF = {"DELETE /api/session", "DELETE /hub/membership"}
PROTOCOL = {route for route in ROUTES if " /hub/" in route}


def reachable(client):
    reached = set()
    for route in sorted(ROUTES, key=lambda route: route in SIGNING_OFF):
        response = client.request(*route.split(), follow_redirects=False)
        is_sent_away = response.headers.get("Location", "").startswith("/sign-in")
        refused = is_sent_away or response.status_code == 401 or "This needs the" in response.text
        if not refused and "for signed-in people" not in response.text:
            reached.add(route)
    return reached


def person(node, role):
    new = {"name": "someone", "role": role, "password": PASSWORD}
    client_of(node, "admin").post("/api/users", json=new).raise_for_status()
    client = client_of(node)
    sign_in(client, "someone").raise_for_status()
    return client


def test_nobody(node):
    assert reachable(client_of(node)) == OPEN


def test_a_token_that_only_predicts(node):
    assert reachable(client_of(node, "predict")) == OPEN | SENDING


def test_a_radiologists_token(node):
    assert reachable(client_of(node, "radiologist")) == OPEN | READING


def test_a_signed_in_radiologist(node):
    assert reachable(person(node, "radiologist")) == OPEN | READING | OWN_ACCOUNT


def test_an_admins_token(node):
    assert reachable(client_of(node, "admin")) == OPEN | (ROUTES - PROTOCOL - OWN_ACCOUNT)


def test_a_signed_in_admin(node):
    assert reachable(person(node, "admin")) == OPEN | (ROUTES - PROTOCOL)


def test_a_token_for_metrics(node):
    assert reachable(client_of(node, "metrics")) == OPEN | {"GET /metrics"}


def test_a_site(node):
    assert reachable(ScriptedHub(node).add_site("North").http) == OPEN | PROTOCOL


@pytest.mark.parametrize("token", [None, "", "wrong"])
def test_a_cookie_alone_changes_nothing(node, token):
    client = person(node, "admin")
    del client.headers["X-CSRF-Token"]
    headers = {} if token is None else {"X-CSRF-Token": token}

    response = client.post("/api/tokens", json={"name": "x", "role": "admin"}, headers=headers)
    assert problem_of(response) == (403, "csrf")
    assert "x" not in [token["name"] for token in client.get("/api/tokens").json()]


def test_another_web_site_cannot_sign_a_browser_in(node):
    client = person(node, "admin")
    client.headers["Sec-Fetch-Site"] = "cross-site"

    assert problem_of(sign_in(client, "someone")) == (403, "csrf")


def test_a_strangers_upload_is_refused_before_it_is_parsed(node):
    headers = {"Content-Type": "multipart/form-data"}  # Parsing would fail: it has no boundary.

    assert client_of(node).post("/predict", content=b"x", headers=headers).status_code == 401
    assert (
        client_of(node, "admin").post("/predict", content=b"x", headers=headers).status_code == 400
    )


@pytest.mark.parametrize("destination", ["//example.org", "https://example.org", "/\\example.org"])
def test_signing_in_leads_only_to_the_nodes_own_pages(node, destination):
    client = client_of(node)

    assert 'data-then="/"' in client.get("/sign-in", params={"next": destination}).text
    assert 'data-then="/rounds/3"' in client.get("/rounds/3").text
