from datetime import timedelta

import pytest
from sqlalchemy import update

from app.accounts.tables import ApiToken
from app.core.database import now
from tests.support import films
from tests.support.nodes import PASSWORD, client_of, label, predict, sign_in


def issue(maker, node, name="pacs", **terms):
    client = client_of(node)
    issued = maker.post("/api/tokens", json={"name": name, "role": "admin", **terms}).json()
    client.headers["Authorization"] = f"Bearer {issued['token']}"
    return client


def works(client):
    return client.get("/api/studies").status_code == 200


@pytest.fixture
def maker(node, admin):
    for name in ("maker", "other"):
        admin.post("/api/users", json={"name": name, "role": "admin", "password": PASSWORD})
    sign_in(client := client_of(node), "maker")
    return client


def test_a_token_shows_its_maker_and_last_use_and_expires(node, maker):
    program = issue(maker, node, days=30)
    assert maker.get("/api/tokens").json()[0]["last_used_at"] is None
    issue(program, node, "child", days=90)
    child, listed = maker.get("/api/tokens").json()[:2]

    assert (listed["created_by"], child["created_by"]) == ("user maker", "token pacs")
    assert listed["last_used_at"] > listed["created_at"]
    assert child["expires_at"] == listed["expires_at"]
    with node.transaction() as session:
        session.execute(update(ApiToken).values(expires_at=now() - timedelta(seconds=1)))
    assert "expired on" in program.get("/api/studies").json()["detail"]


@pytest.mark.parametrize(
    ("change", "left"),
    [({"disabled": True}, [False] * 3), ({"role": "radiologist"}, [False, False, True])],
)
def test_tokens_end_with_their_makers_rights(node, admin, maker, change, left):
    program = issue(maker, node)
    made = [program, issue(program, node), issue(maker, node, role="radiologist")]
    admin.patch("/api/users/1", json=change).raise_for_status()
    admin.patch("/api/users/1", json={"disabled": False, "role": "admin"}).raise_for_status()

    assert [works(each) for each in made] == left
    assert works(admin)


def test_accounts_of_one_name_are_different_readers(serving_node):
    first, second = (client_of(serving_node, "radiologist") for _ in range(2))
    study = predict(first, films.film()).json()["id"]
    label(first, study, "normal")

    assert label(second, study, "pneumonia")["readers_disagree"]


def test_a_token_that_only_predicts_learns_nothing_of_a_stored_study(serving_node):
    known = {"PatientID": "4471", "AccessionNumber": "A77", "StudyInstanceUID": "1.2.30"}
    predict(client_of(serving_node, "admin"), films.dicom(films.pixels(), **known))
    program = client_of(serving_node, "predict")
    answers = [
        predict(program, films.film()),
        predict(program, films.film(seed=1), study_instance_uid="1.2.30"),
        predict(program, films.film(seed=2), study_instance_uid="1.2.30", patient="guess"),
        predict(program, films.film(), accession_number="guess"),
    ]

    assert [each.status_code for each in answers] == [200, 200, 422, 422]
    assert not any('"4471' in e.text or "“4471" in e.text or "A77" in e.text for e in answers)
    assert [each.json()["study_instance_uid"] for each in answers[:2]] == [None, "1.2.30"]


def test_a_new_password_lifts_a_lock_out(node, admin, maker):
    client = client_of(node)
    while sign_in(client, "Maker", "wrong").status_code != 429:
        pass
    admin.patch("/api/users/1", json={"password": "another long phrase"}).raise_for_status()

    assert sign_in(client, "maker", "another long phrase").is_success


def test_revoking_a_token_revokes_those_that_it_made(node, admin):
    grandchild = issue(issue(issue(admin, node, "leaked"), node, "child"), node, "grandchild")
    admin.delete("/api/tokens/2").raise_for_status()

    assert (works(grandchild), works(admin)) == (False, True)
