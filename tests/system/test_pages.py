"""The admin's pages, driven in Chromium against a real node."""

import re
import shutil

from playwright.sync_api import expect

from tests.support import films
from tests.support.nodes import PASSWORD
from tests.support.pages import assert_accessible, become_first_admin, go, press


def test_an_admin_imports_trains_watches_and_cancels(page, live_node, tmp_path):
    live = live_node().start().ready()
    become_first_admin(page, live)
    go(page, "Training")
    expect(page.get_by_text("Training needs images of 10 more patients")).to_be_visible()

    go(page, "Data")
    expect(page.get_by_role("link", name="Kermany chest X-rays")).to_be_visible()
    folder = films.write_hospital(tmp_path / "films", films_each=1)
    (folder / "NORMAL" / "notes.txt").write_text("not a film")
    page.locator("#folder").set_input_files(folder)
    expect(page.locator("#summary")).to_have_text("Finished: 32 added, 1 skipped.")
    expect(page.locator("#not-added")).to_contain_text("films/NORMAL/notes.txt: The file is not")
    expect(page.get_by_text("Replacing the served version needs 188 more")).to_be_visible()
    assert_accessible(page)

    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "labels.csv").write_text("File;Label\n1;Normal\n2;Pneumonia")
    (tmp_path / "more" / "1.png").write_bytes(films.film(seed=1))
    page.locator("#folder").set_input_files(tmp_path / "more")
    expect(page.locator("#summary")).to_have_text("Finished: 1 added, 1 skipped.")
    (tmp_path / "more" / "2.png").write_bytes(films.film("pneumonia", seed=2))
    page.locator("#files").set_input_files(
        shutil.make_archive(tmp_path / "z", "zip", tmp_path / "more")
    )
    expect(page.locator("#summary")).to_have_text("Finished: 1 added, 1 already here.")
    (tmp_path / "cut.zip").write_bytes(b"PK")
    (tmp_path / "fixed.csv").write_text("File,Label\n1,Pneumonia")
    (tmp_path / "more" / "labels.csv").unlink()
    shutil.make_archive(tmp_path / "z", "zip", tmp_path / "more")
    page.get_by_label("Correct earlier imports").check()
    page.locator("#files").set_input_files(
        [tmp_path / n for n in ("cut.zip", "z.zip", "fixed.csv")]
    )
    expect(page.locator("#summary")).to_have_text("Finished: 1 corrected, 2 skipped.")
    expect(page.locator("#not-added")).to_contain_text(re.compile("notes.txt.*cut.zip", re.DOTALL))
    (tmp_path / "more" / "labels.csv").write_text("file,label,split\n1,normal,\n2,pneumonia,test")
    page.get_by_label("Correct earlier imports").check()
    page.locator("#folder").set_input_files(tmp_path / "more")
    expect(page.locator("#summary")).to_have_text(
        "Finished: 1 corrected, 1 left out as test images."
    )
    assert "test_folder" in live.api.get("/api/studies.csv?result=unread").text
    page.get_by_label("Youngest patient").fill("18")
    page.get_by_label("Oldest patient").fill("5")
    press(page, "Save ages")
    expect(page.get_by_text("The youngest cannot be older than the oldest")).to_be_visible()

    go(page, "Training")
    automatic = page.get_by_label("Take part in other hospitals' rounds automatically")
    expect(automatic).not_to_be_checked()
    automatic.check()
    page.get_by_label("Batch size here").fill("4")
    page.get_by_label("Most epochs a round").fill("100")
    press(page, "Save")
    expect(page.locator("#toast")).to_have_text("Saved.")
    assert live.get("/api/participation") == {
        "automatic": True,
        "batch_size": 4,
        "max_epochs": 100,
        "max_input_size": 384,
    }

    page.get_by_label("Local epochs").fill("100")
    press(page, "Start training")
    expect(page.get_by_role("progressbar", name="Hub hospital")).to_have_attribute(
        "value", re.compile(r"0\.0*[1-9]")
    )
    press(page, "Cancel run")
    expect(page.get_by_role("row", name="Round 1")).to_contain_text("Cancelled")

    press(page, "Start training")
    expect(page.get_by_role("row", name="Round 2")).to_contain_text("Held back")
    expect(page.get_by_role("img", name="Validation accuracy by round")).to_be_visible()
    expect(page.get_by_role("img", name="Loss by round").locator("circle")).to_have_count(2)
    assert_accessible(page)
    page.get_by_role("link", name="Round 2").click()
    expect(page.get_by_text("Validation needs 30 cases of each class")).to_be_visible()
    assert_accessible(page)
    go(page, "Models")
    assert_accessible(page)
    expect(page.get_by_role("row", name="Serving")).to_contain_text("Shipped")
    page.get_by_role("row", name="Held back").get_by_role("link").click()
    expect(page.get_by_role("row", name="Hub hospital")).to_contain_text("Not met")
    expect(page.get_by_role("button", name="Pin")).to_have_count(0)
    assert_accessible(page)
    page.get_by_role("row", name="Serving").get_by_role("link").click()
    press(page, "Pin")
    expect(page.get_by_role("heading", name="Pinned")).to_be_visible()
    page.get_by_role("link", name="Train from this version").click()
    expect(page.get_by_label("Start from version")).to_have_value(re.compile(r"\w{12}"))

    go(page, "Audit")
    press(page, "Verify the chain")
    expect(page.get_by_text("The chain is whole")).to_be_visible()
    page.get_by_label("Topic").select_option(label="Sent out")
    press(page, "Search")
    expect(page.get_by_role("row", name="/rounds/2/update")).to_be_visible()
    assert_accessible(page)


def test_an_admin_manages_users_tokens_and_invitations(page, live_node):
    live, other = live_node().start("--no-worker"), live_node("other")
    become_first_admin(page, live.ready())
    go(page, "Access")
    page.get_by_label("New user's name").fill("<b>locum</b>")
    page.get_by_label("Password", exact=False).fill(PASSWORD)
    press(page, "Add user")
    page.get_by_role("button", name=re.compile("Disable.*locum")).click()
    expect(page.get_by_role("row", name="<b>locum</b>")).to_contain_text("Disabled")

    page.get_by_label("New token's name").fill("pacs")
    press(page, "Create token")
    expect(page.get_by_text("pft_")).to_be_visible()
    token = {"Authorization": f"Bearer {page.get_by_text('pft_').inner_text()}"}
    assert live.api.get("/api/studies", headers=token).status_code == 403  # It can only predict.
    page.get_by_role("button", name=re.compile("Revoke.*pacs")).click()
    expect(page.get_by_role("row", name="pacs")).to_contain_text("Revoked")
    assert live.api.get("/api/studies", headers=token).status_code == 401

    assert_accessible(page)

    go(page, "Hospitals")
    page.get_by_label("Hospital's name").fill("North")
    press(page, "Create invitation")
    expect(page.get_by_role("row", name="North")).to_contain_text("Invited")
    other.run("join", page.get_by_text("pfi_").inner_text())
    expect(page.get_by_role("row", name="North")).to_contain_text("Not seen yet")

    assert_accessible(page)

    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert_accessible(page)

    page.goto(f"{live.url}/docs")
    page.get_by_text("/predict", exact=True).first.click()
    expect(page.get_by_text("0.973").first).to_be_visible()
    expect(page.get_by_text("The upload is larger than 100 MB.")).to_be_visible()


def test_the_api_page_sends_only_what_its_user_filled_in(page, live_node):
    live = live_node().start("--no-worker").ready()
    become_first_admin(page, live)
    page.goto(f"{live.url}/docs")
    press(page, "Authorize")
    page.get_by_role("textbox").fill(live.api.headers["Authorization"].split()[1])
    page.get_by_role("button", name="Apply credentials").click()
    press(page, "Close")
    page.get_by_text("/predict", exact=True).first.click()
    press(page, "Try it out")
    film = {"name": "a.png", "mimeType": "image/png", "buffer": films.film()}
    page.locator("input[type=file]").set_input_files(film)
    with page.expect_response("**/predict") as sent:
        press(page, "Execute")
    study = live.get(f"/api/studies/{sent.value.json()['id']}")

    fields = "patient_id", "age_years", "accession_number", "study_instance_uid"
    assert [study[name] for name in fields] == [None] * 4
