"""What IT and data-protection officers try in a browser."""

import re

from playwright.sync_api import expect
from sqlalchemy import update

from app.audit.tables import Entry
from tests.support import films
from tests.support.nodes import PASSWORD, predict
from tests.support.pages import assert_accessible, go, press


def sign_on(page, provider, login):
    """The provider's own pages are not installed, so the person logs in through its API."""

    def log_in(route):
        away = route.fetch(max_redirects=0).headers["location"]
        route.fulfill(status=303, headers={"Location": provider.authorize(away, login)})

    page.route("**/sign-on?*", log_in)
    page.get_by_role("link", name="Sign in with your hospital account").click()


def test_an_admin_signs_on_disables_audits_and_erases(live_node, provider, page):
    live = live_node(**provider.settings).start("--no-worker").ready()
    provider.allow(f"{live.url}/sign-on/callback")
    provider.set_user("officer", preferred_username="officer", groups=["PACS Admins"])
    long_name = "W" * 80
    live.api.post(
        "/api/users", json={"name": long_name, "role": "radiologist", "password": PASSWORD}
    )
    study = predict(live.api, films.film(), patient="4471").json()["id"]
    predict(live.api, films.film(seed=1), patient="14471")

    page.goto(live.url)
    assert_accessible(page)
    sign_on(page, provider, "officer")
    expect(page.get_by_role("heading", name="Next steps")).to_be_visible()

    go(page, "Access")
    disable = page.get_by_role("button", name="Disable")
    expect(disable).to_be_in_viewport(ratio=1)
    disable.hover()
    for click in (1, 2):  # The row is drawn anew between the two halves of the double click.
        page.mouse.down(click_count=click)
        page.mouse.up(click_count=click)
        expect(page.get_by_role("button", name="Enable")).to_be_visible()

    page.goto(f"{live.url}/studies/{study}")
    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("cell", name="viewed study")).to_be_visible()
    go(page, "Audit")
    page.get_by_label("Patient id").fill("04471")
    with page.expect_download() as download:
        press(page, "Export CSV")
    assert download.value.path().read_text().count("scored image") == 1
    expect(page.get_by_role("cell", name="scored image")).to_have_count(1)
    assert "4471" not in page.url.removeprefix(live.url)
    page.get_by_label("A hash that you kept").fill(live.get("/api/audit")[-1]["hash"].upper())
    press(page, "Verify the chain")
    expect(page.get_by_text("The hash that you kept is entry 1's")).to_be_visible()
    with live.node.transaction() as session:
        session.execute(update(Entry).filter_by(number=2).values(detail="{"))
    press(page, "Verify the chain")
    expect(page.get_by_role("alert").filter(has_text="cannot be trusted")).to_contain_text(
        "Entry 2"
    )
    assert_accessible(page)

    go(page, "Patients")
    page.get_by_label("Patient id").fill("4471")
    press(page, "Show what would go")
    expect(page.get_by_role("link", name=study[:8])).to_be_visible()
    assert_accessible(page)
    press(page, "Erase 1 study and 1 file")
    expect(page.get_by_text(re.compile("^Erased 1 study"))).to_be_visible()
    assert [each["patient_id"] for each in live.get("/api/studies")["studies"]] == ["14471"]
    [user, _] = sorted(live.get("/api/users"), key=lambda each: each["id"])
    assert (user["disabled"], user["role"]) == (True, "radiologist")
