"""The reading room beside the happy path: two people, a slow link, and a sign-in that ends."""

import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import delete

from app.accounts.tables import BrowserSession
from tests.support import films
from tests.support.nodes import PASSWORD, LiveNode, predict
from tests.support.pages import assert_accessible, film_is_shown, press, type_and_enter

pytestmark = pytest.mark.xdist_group("two readers")

LATENCY_MILLISECONDS = 150


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    live = LiveNode(tmp_path_factory.mktemp("readers")).start("--no-worker").ready()
    for name in ("anna", "ben"):
        live.api.post(
            "/api/users", json={"name": name, "role": "radiologist", "password": PASSWORD}
        )
    yield live
    live.kill()


@pytest.fixture
def studies(live):
    """Three, in the worklist's order, in place of the last test's."""
    for study in live.get("/api/studies")["studies"]:
        live.api.delete(f"/api/studies/{study['id']}")
    for seed in range(3):
        predict(live.api, films.film(seed=seed), patient=f"MRN-{seed}")
    return live.get("/api/studies")["studies"]


@pytest.fixture
def reader(browser, live, studies):
    """Signs someone in on a slow link, at the first study."""
    contexts, faults = [], []

    def sign_in(name, **options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1366, "height": 768}, **options})
        )
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"{live.url}/studies/{studies[0]['id']}")
        type_and_enter(page, name, PASSWORD)
        film_is_shown(page)
        link = {"latency": LATENCY_MILLISECONDS, "downloadThroughput": -1, "uploadThroughput": -1}
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        network.send("Network.emulateNetworkConditions", {"offline": False, **link})
        return page

    yield sign_in
    for context in contexts:
        context.close()
    assert faults == []


def labels(live, study):
    given = reversed(live.get(f"/api/studies/{study['id']}")["labels"])
    return [f"{each['labelled_by']} {each['label']}" for each in given]


def shows(page, study):
    expect(page.get_by_role("region", name="Result")).to_contain_text(study["patient_id"])
    film_is_shown(page)


def sign_out_everyone(live):
    with live.node.transaction() as session:
        session.execute(delete(BrowserSession))


def sign_in_again(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    expect(page.get_by_label("Password")).to_be_hidden()


def png(name, seed):
    return {"name": name, "mimeType": "image/png", "buffer": films.film(seed=seed)}


def test_quick_keys_count_in_order_for_the_study_on_screen(live, studies, reader):
    page = reader("anna")
    page.keyboard.type("pnpjn")

    expect(page.locator("#toast")).to_have_text(
        "That verdict did not count: the film is still loading."
    )
    shows(page, studies[1])
    expect(page.locator(".entries li")).to_have_count(2)
    page.keyboard.type("njk")
    expect(page.get_by_text("Labelled normal by anna")).to_be_visible()
    shows(page, studies[1])
    page.keyboard.type("fk")
    shows(page, studies[0])
    page.keyboard.type("j")
    shows(page, studies[1])
    page.keyboard.type("jj")
    expect(page.locator("#toast")).to_have_text("There is no next study in this list.")
    shows(page, studies[2])
    assert [labels(live, study) for study in studies] == [
        ["anna pneumonia", "anna normal", "anna pneumonia"],
        ["anna normal", "anna other_finding"],
        [],
    ]


def test_no_verdict_is_taken_on_a_film_that_failed_to_load(live, studies, reader):
    page = reader("anna")
    page.route("**/preview?*", lambda route: route.abort())
    page.keyboard.press("j")
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    page.locator("#verdict-normal").click()

    expect(page.locator("#toast")).to_contain_text("did not count: the film could not be loaded")
    page.unroute("**/preview?*")
    press(page, "Try again")
    film_is_shown(page)
    page.keyboard.press("p")
    expect(page.get_by_text("Labelled pneumonia by anna")).to_be_visible()
    assert labels(live, studies[1]) == ["anna pneumonia"]


def test_a_second_reader_is_asked_and_sees_others_work_arrive(live, studies, reader):
    anna, ben, held = reader("anna"), reader("ben"), []
    ben.route("**/label", lambda route: held.append(route), times=1)
    ben.keyboard.press("p")
    anna.keyboard.press("n")
    expect(ben.get_by_text("Labelled normal by anna")).to_be_visible()
    held[0].continue_()

    expect(ben.locator("#unsaved")).to_contain_text(
        f"“pneumonia” for {studies[0]['patient_id']}. anna has labelled it normal meanwhile."
    )
    assert labels(live, studies[0]) == ["anna normal"]
    assert_accessible(ben)
    press(ben, "Replace it with mine")
    expect(anna.get_by_text("Readers disagree on this study")).to_be_visible()
    predict(live.api, films.film(seed=7), patient="NEWCOMER")
    expect(anna.locator(".entries li")).to_have_count(3)
    anna.get_by_label("Show").select_option("Disagreements")
    expect(anna.locator(".entries li")).to_have_text([re.compile("Readers disagree")])

    live.api.delete(f"/api/studies/{studies[0]['id']}")
    expect(anna.get_by_role("heading", name="There is no such study")).to_be_visible()


@pytest.mark.parametrize("fault", ["signed out", "connection"])
def test_what_was_not_saved_is_named_and_can_be_sent_again(live, studies, reader, fault):
    page = reader("anna")
    sign_out_everyone(live) if fault == "signed out" else page.route(
        "**/api/**", lambda r: r.abort()
    )
    page.keyboard.press("p")
    page.locator("#files").set_input_files([png(f"{seed}.png", seed) for seed in range(10, 15)])

    unsaved = page.locator("#unsaved p")
    expect(unsaved).to_contain_text(
        [f"for {studies[0]['patient_id']}.", "10.png, 11.png, 12.png, 13.png, 14.png"]
    )
    expect(unsaved).to_contain_text([fault, fault])
    sign_in_again(page, "anna") if fault == "signed out" else page.unroute("**/api/**")
    for _ in range(2):
        page.get_by_role("button", name="Send again").first.click()
    expect(page.locator("#upload-status")).to_contain_text("Finished")
    expect(page.locator(".entries li")).to_have_count(7)
    expect(page.locator("#unsaved")).to_be_hidden()
    assert labels(live, studies[0]) == ["anna pneumonia"]


def test_an_unsaved_verdict_outlasts_a_reload_and_is_never_anothers(live, studies, reader):
    page = reader("anna")
    sign_out_everyone(live)
    page.keyboard.press("p")
    sign_in_again(page, "ben")
    expect(page.get_by_role("banner")).to_contain_text("ben")
    press(page, "Send again")
    expect(page.locator("#unsaved")).to_contain_text("Sign in as anna to send it.")

    sign_out_everyone(live)
    page.reload()
    type_and_enter(page, "anna", PASSWORD)
    press(page, "Send again")
    expect(page.get_by_text("Labelled pneumonia by anna")).to_be_visible()
    assert labels(live, studies[0]) == ["anna pneumonia"]


def test_a_verdict_does_not_cover_an_image_that_arrived_under_the_readers_eyes(
    live, studies, reader
):
    examination = {"patient": studies[0]["patient_id"], "study_instance_uid": "1.2"}
    predict(live.api, films.film(seed=int(examination["patient"][-1])), **examination)
    page = reader("anna")
    page.get_by_label("Show").select_option("All")
    page.get_by_label("Show").focus()
    predict(live.api, films.film(seed=9), **examination)
    expect(page.locator("#toast")).to_have_text("Another image of this study has arrived.")
    film_is_shown(page)
    page.keyboard.press("f")

    expect(page.locator("#unsaved")).to_contain_text("Look at it, and label again.")
    expect(page.get_by_label("Show")).to_have_value("all")
    assert labels(live, studies[0]) == []


def test_a_tab_follows_a_sign_in_from_another(live, reader):
    page = reader("anna")
    page.request.post(f"{live.url}/api/session", data={"name": "ben", "password": PASSWORD})

    expect(page.locator("#user")).to_have_text("ben")


def test_drops_add_up_and_a_small_screen_shows_it_all(studies, reader):
    page = reader("anna", viewport={"width": 1024, "height": 768})
    broken = [{**png(f"cut-{n}.png", n), "buffer": films.film(seed=n)[:900]} for n in range(5)]
    page.locator("#files").set_input_files(broken[:4])
    page.locator("#files").set_input_files([broken[4], png("again.png", 0)])

    expect(page.locator("#upload-status")).to_have_text(
        "Finished: 1 already here (duplicates), 1 not read."
    )
    lines = page.locator("#refusals p")
    expect(lines).to_have_text([re.compile(r"truncated or damaged\. Export it again\.$")] * 5)
    expect(lines.last).to_be_in_viewport(ratio=1)
    page.locator(".entries a").last.click()
    shows(page, studies[-1])
    expect(page.locator("#film")).to_be_in_viewport(ratio=0.99)


def test_read_since_is_local_and_the_search_outlasts_the_report(studies, reader):
    is_morning = int(studies[0]["added_at"][11:13]) < 11
    # One in which the date is not that of UTC.
    page = reader("anna", timezone_id="Etc/GMT+12" if is_morning else "Etc/GMT-14")
    local = "([at, days]) => new Date(Date.parse(at) + days * 864e5).toLocaleDateString('sv')"
    for days, count in ((1, 0), (0, 3)):
        page.get_by_label("Read since").fill(page.evaluate(local, [studies[0]["added_at"], days]))
        expect(page.locator(".entries li")).to_have_count(count)

    page.get_by_label("Search").fill(studies[0]["patient_id"])
    expect(page.locator(".entries li")).to_have_count(1)
    page.get_by_role("link", name="Printable report").click()
    page.get_by_role("link", name="Back to the study").click()
    expect(page.get_by_label("Search")).to_have_value(studies[0]["patient_id"])
    expect(page.locator(".entries li")).to_have_count(1)
    expect(page.get_by_label("Read since")).not_to_be_empty()


def test_a_large_film_opens_as_a_preview_and_zooming_brings_every_pixel(live_node, page):
    live = live_node().start("--no-worker").ready()
    large = films.as_jpeg_2000(films.large_pixels().repeat(2, 0).repeat(2, 1))
    study = predict(live.api, large).json()["id"]
    page.set_extra_http_headers({"Authorization": live.api.headers["Authorization"]})
    page.goto(f"{live.url}/studies/{study}")
    film_is_shown(page)
    expect(page.locator(".film")).to_have_js_property("naturalWidth", 1351)

    page.keyboard.press("+")
    expect(page.locator(".film")).to_have_js_property("naturalWidth", 2702)
    expect(page.get_by_text("Loading full detail")).to_be_hidden()
    film_is_shown(page)
