from datetime import timedelta

import pytest
from sqlalchemy import update

from app.accounts import users
from app.accounts.tables import BrowserSession, SignInAttempt
from app.core.database import now
from tests.support.nodes import PASSWORD, client_of, problem_of, sign_in
from tests.support.scripted_hub import ScriptedHub


def setup_code(node):
    with node.transaction() as session:
        return users.new_setup_code(session)


def use_link(client, code, name="chief"):
    return client.post("/api/setup", json={"code": code, "name": name, "password": PASSWORD})


@pytest.fixture
def node(make_node, database_url):
    return make_node(database_url=database_url)


@pytest.fixture
def chief(node):
    client = client_of(node)
    use_link(client, setup_code(node)).raise_for_status()
    sign_in(client, "chief")
    return client


def test_only_the_newest_link_works_and_only_once(node):
    client, old, new = client_of(node), setup_code(node), setup_code(node)

    assert problem_of(use_link(client, old)) == (403, "invalid_link")
    assert use_link(client, new).status_code == 204
    assert [user["role"] for user in client.get("/api/users").json()] == ["admin"]
    assert problem_of(use_link(client_of(node), new, "second")) == (403, "invalid_link")
    assert setup_code(node) is None


def test_a_short_password_is_refused_without_echo_and_the_link_survives(node):
    client, code = client_of(node), setup_code(node)
    response = client.post("/api/setup", json={"code": code, "name": "a", "password": "hunter2"})

    assert problem_of(response) == (422, "invalid_request")
    assert "at least 12" in response.text
    assert "hunter2" not in response.text
    assert use_link(client, code).status_code == 204


def test_names_match_as_people_type_them(node, chief):
    new = {"name": "Röntgen", "role": "radiologist", "password": PASSWORD}
    chief.post("/api/users", json=new).raise_for_status()

    assert sign_in(client_of(node), " RÖNTGEN ").status_code == 204
    assert problem_of(chief.post("/api/users", json=new | {"name": "röntgen"})) == (
        409,
        "name_taken",
    )
    assert problem_of(chief.post("/api/users", json=new | {"name": "a\0b"}))[0] == 422


def test_guessing_is_throttled_until_the_window_has_passed(node, chief):
    client = client_of(node)
    for _ in range(5):
        assert problem_of(sign_in(client, "chief", "a guess")) == (401, "wrong_password")

    refused = sign_in(client, "chief")
    assert problem_of(refused) == (429, "throttled")
    assert 0 < int(refused.headers["Retry-After"]) <= 600

    with node.transaction() as session:
        session.execute(update(SignInAttempt).values(at=now() - timedelta(minutes=11)))
    assert sign_in(client, "chief").status_code == 204


def test_a_session_ends_by_signing_out_or_by_age(node, chief):
    copied = client_of(node)
    copied.cookies.update(chief.cookies)
    chief.delete("/api/session").raise_for_status()
    assert copied.get("/api/users").status_code == 401

    cookie = sign_in(chief, "chief").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    with node.transaction() as session:
        session.execute(update(BrowserSession).values(expires_at=now()))
    assert chief.get("/api/users").status_code == 401


def test_a_new_password_signs_out_other_browsers(node, chief):
    elsewhere = client_of(node)
    sign_in(elsewhere, "chief")
    change = {"current_password": PASSWORD, "new_password": "another long phrase"}

    assert chief.put("/api/password", json=change | {"current_password": "no"}).status_code == 401
    assert chief.put("/api/password", json=change).status_code == 204
    assert chief.get("/api/users").status_code == 200
    assert elsewhere.get("/api/users").status_code == 401
    assert sign_in(elsewhere, "chief").status_code == 401


def test_a_disabled_user_is_out_at_once(node, chief):
    new = {"name": "locum", "role": "radiologist", "password": PASSWORD}
    user, locum = chief.post("/api/users", json=new).json(), client_of(node)
    sign_in(locum, "locum").raise_for_status()
    chief.patch(f"/api/users/{user['id']}", json={"disabled": True}).raise_for_status()

    assert locum.get("/api/studies").status_code == 401
    assert sign_in(locum, "locum").status_code == 401


def test_the_last_admin_stays(chief):
    for change in ({"disabled": True}, {"role": "radiologist"}):
        assert problem_of(chief.patch("/api/users/1", json=change)) == (409, "last_admin")
    assert chief.get("/api/users").json()[0]["role"] == "admin"


def test_a_revoked_token_stops_working(node, chief):
    issued = chief.post("/api/tokens", json={"name": "pacs", "role": "radiologist"}).json()
    program = client_of(node)
    program.headers["Authorization"] = f"Bearer {issued['token']}"
    assert program.get("/api/studies").status_code == 200

    chief.delete(f"/api/tokens/{issued['id']}").raise_for_status()
    assert problem_of(program.get("/api/studies")) == (401, "unauthenticated")


def test_no_checked_secret_is_stored_readable(make_node):
    node = make_node()
    code, client, hub = setup_code(node), client_of(node), ScriptedHub(node)
    use_link(client, code)
    sign_in(client_of(node), PASSWORD, "typed in the wrong field")
    secrets = [
        code,
        PASSWORD,
        *client.cookies.values(),
        hub.admin.headers["Authorization"].split()[1],
        hub.add_site("North").http.headers["Authorization"].split()[1],
        hub.invite("South").secret,
    ]

    stored = b"".join(file.read_bytes() for file in node.home.glob("node.sqlite*"))
    assert b"$argon2id$" in stored
    assert [secret for secret in secrets if secret.encode() in stored] == []
    assert node.home.stat().st_mode & 0o077 == 0
