import re

import pytest
from pydantic import ValidationError

from app.accounts import identity_provider
from app.accounts.sign_on import admit
from app.core.settings import Settings
from app.operations import doctor
from tests.support import films
from tests.support.nodes import PASSWORD, client_of, label, predict, problem_of, sign_in
from tests.support.provider import query_of


@pytest.fixture
def node(make_node, provider):
    provider.set_user("s1", preferred_username="reader", groups=["Staff", "Residents"])
    return make_node(**provider.settings)


def begin(client, next="/"):
    return client.get("/sign-on", params={"next": next}, follow_redirects=False)


def sign_on(client, provider, login="s1"):
    page = client.get(provider.authorize(begin(client).headers["Location"], login))
    client.headers["X-CSRF-Token"] = re.search(r'name="csrf-token" content="(\w+)"', page.text)[1]
    return page


def is_in(client):
    return client.get("/api/studies").status_code == 200


def test_groups_give_the_role_at_each_sign_on(node, provider, admin):
    client = client_of(node)
    away = begin(client, "/account").headers["Location"]
    assert query_of(away)["code_challenge_method"] == "S256"
    assert client.get(provider.authorize(away, "s1")).url.path == "/account"
    assert is_in(client)
    assert client.get("/api/users").status_code == 403

    provider.set_user("s1", preferred_username="reader", groups=["PACS Admins"])
    sign_on(client, provider)
    token = client.post("/api/tokens", json={"name": "x", "role": "admin"}).json()["token"]

    provider.set_user("s1", groups=[])
    assert "none of the groups" in sign_on(client_of(node), provider).text
    assert not is_in(client)
    assert admin.get("/api/users", headers={"Authorization": f"Bearer {token}"}).status_code == 401


def test_a_person_stays_one_user_and_takes_over_nobodys_name(make_node, provider):
    node = make_node("serving", shipped_model=True, **provider.settings)
    admin, first, second = client_of(node, "admin"), client_of(node), client_of(node)
    admin.post("/api/users", json={"name": "Chief", "role": "admin", "password": PASSWORD})
    study = predict(admin, films.film()).json()["id"]
    provider.set_user("s1", preferred_username="chief", groups=["Radiology"])
    sign_on(first, provider)
    label(first, study, "normal")
    provider.set_user("s1", preferred_username="married", groups=["Radiology"])
    provider.set_user("s2", preferred_username="chief", groups=["Radiology"])
    sign_on(first, provider)
    assert not label(first, study, "pneumonia")["readers_disagree"]
    sign_on(second, provider, "s2")

    labels = label(second, study, "normal")["labels"]
    assert [each["actor"] for each in labels] == ["user chief (3)", *["user chief (2)"] * 2]
    assert second.get("/api/users").status_code == 403


def test_the_provider_may_rotate_its_keys(node, provider):
    assert sign_on(client_of(node), provider).url.path == "/"
    provider.rotate_key()

    assert sign_on(client_of(node), provider).url.path == "/"


def test_a_provider_that_hangs_is_named_at_either_step(node, provider, monkeypatch):
    client = client_of(node)
    back = provider.authorize(begin(client).headers["Location"], "s1")
    monkeypatch.setattr(identity_provider, "PATIENCE_SECONDS", 0.3)
    with provider.hung():
        pages = [begin(client), client.get(back)]
        [finding] = (each for each in doctor.examine(node.settings) if each.check == "sign-on")

    assert [page.status_code for page in pages] == [502, 502]
    assert all("did not answer within" in e for e in (*(p.text for p in pages), finding.detail))
    assert not is_in(client)


@pytest.mark.parametrize(
    ("wrong", "said"),
    [("oidc_client_secret", "refused the node"), ("oidc_groups_claim", "sent no “x” claim")],
)
def test_a_wrong_setting_is_named(make_node, node, provider, wrong, said):
    client = client_of(make_node("wrong", **provider.settings | {wrong: "x"}))

    assert said in sign_on(client, provider).text
    assert not is_in(client)


def test_only_a_local_admin_has_a_password_and_needs_no_provider(node, provider, admin):
    for name in ("admin", "radiologist"):
        admin.post("/api/users", json={"name": name, "role": name, "password": PASSWORD})
    sign_on(client_of(node), provider)

    with provider.hung():
        assert sign_in(client_of(node), "admin").is_success
    assert problem_of(sign_in(client_of(node), "radiologist")) == (403, "sign_on_required")
    assert sign_in(client_of(node), "reader", "").status_code == 401
    assert problem_of(admin.patch("/api/users/3", json={"password": PASSWORD}))[0] == 409


def test_a_providers_admin_is_not_the_one_for_emergencies(node, provider, admin):
    admin.post("/api/users", json={"name": "local", "role": "admin", "password": PASSWORD})
    provider.set_user("s1", groups=["PACS Admins"])
    sign_on(client_of(node), provider)

    assert problem_of(admin.patch("/api/users/1", json={"disabled": True})) == (409, "last_admin")


def test_refusals_let_nobody_in(node, provider, admin):
    client, stranger = client_of(node), client_of(node)
    denial = {"state": query_of(begin(client).headers["Location"])["state"], "error": "denied"}
    assert "failed: denied." in client.get("/sign-on/callback", params=denial).text
    back = provider.authorize(begin(client).headers["Location"], "s1")
    assert "another browser" in stranger.get(back).text
    own_state = query_of(begin(stranger).headers["Location"])["state"]
    stolen = {"code": query_of(back)["code"], "state": own_state}
    assert "failed: invalid" in stranger.get("/sign-on/callback", params=stolen).text
    assert not is_in(stranger)

    sign_on(client, provider)
    admin.patch("/api/users/1", json={"disabled": True}).raise_for_status()
    assert "disabled your account" in sign_on(client, provider).text
    assert not is_in(client)


def test_after_signing_out_the_provider_must_ask_again(node, provider):
    client = client_of(node)
    assert "prompt" not in query_of(begin(client).headers["Location"])
    sign_on(client, provider)
    client.delete("/api/session").raise_for_status()

    assert query_of(begin(client).headers["Location"])["prompt"] == "login"


def test_a_nested_claim_and_ldap_names(make_node, provider):
    named = {"oidc_groups_claim": "realm.roles", "oidc_admin_groups": "CN=A,OU=X; CN=B,OU=X"}
    claims = {"iss": "https://idp.example", "sub": "1", "realm": {"roles": "CN=B,OU=X"}}

    assert admit(make_node("nested", **provider.settings | named), claims, "").role == "admin"


@pytest.mark.parametrize(
    ("change", "said"),
    [({"oidc_client_id": None}, "CLIENT_ID"), ({"oidc_issuer": "http://idp.example"}, "https")],
)
def test_incomplete_settings_are_refused(provider, change, said):
    with pytest.raises(ValidationError, match=said):
        Settings(**provider.settings | change)
