"""A hospital goes live on its own evidence, in Chromium and by command, with real films."""

import json

import pytest
from PIL import Image, ImageOps
from playwright.sync_api import expect

from ml import folders
from ml.labels import Label
from ml.patients import Split, patient_from_file_name, split_of
from tests.support.nodes import predict
from tests.support.pages import assert_accessible, become_first_admin, go, press


@pytest.fixture
def other_machine(real_images, tmp_path):
    """One film each of 60 patients whom the model never saw, framed and toned differently."""
    files = folders.files_under(real_images / "kermany-224/train")
    by_patient = {patient_from_file_name(file.name): file for file in files}
    unseen = [file for who, file in by_patient.items() if split_of(who) != Split.TRAINING]
    for truth in Label:
        (tmp_path / "films" / truth).mkdir(parents=True)
        for file in [each for each in unseen if folders.label_of(each) == truth][:30]:
            changed = ImageOps.equalize(ImageOps.crop(Image.open(file), 16))
            changed.save(tmp_path / "films" / truth / file.name)
    return tmp_path / "films"


def test_an_admin_validates_applies_and_reverts_on_the_page(page, live_node, other_machine):
    live = live_node(scope_check=True).start().ready()
    become_first_admin(page, live)
    go(page, "Validation")
    expect(page.get_by_text("There is no labelled film to judge it by.")).to_be_visible()

    page.locator("#folder").set_input_files(other_machine)
    expect(page.get_by_role("heading", name="on 60 labelled films")).to_be_visible()
    page.get_by_label("Prevalence").fill("20")
    press(page, "Show the report")
    expect(page.get_by_text("are at a prevalence of 20.0%")).to_be_visible()
    expect(page.get_by_role("img", name="ROC")).to_be_visible()
    press(page, "Apply")
    expect(page.get_by_role("row", name="by user chief")).to_contain_text("20.0%")
    assert_accessible(page)

    film = next(other_machine.glob("pneumonia/*")).read_bytes()
    [applied] = live.get("/api/operating-points")
    study = live.get(f"/api/studies/{predict(live.api, film).json()['id']}")
    assert study["predictions"][0]["local_point_id"] == applied["id"]
    press(page, "Revert")
    expect(page.get_by_role("row", name="by user chief")).to_have_count(0)
    press(page, "Turn on")
    expect(page.get_by_role("heading", name="Shadow mode On")).to_be_visible()


def test_the_command_reports_applies_and_reverts(live_node, other_machine, tmp_path):
    live, html = live_node(scope_check=True), tmp_path / "report.html"
    options = ["--prevalence", "20%", "--sensitivity", "95", "--apply", "--html", html]
    assert "Applied 1 operating point" in live.run("validate", other_machine, *options).stdout
    assert html.read_text().count("<svg") == 2

    stored = json.loads(live.run("validate", "--json").stdout)
    assert len(stored["results"]) == 60
    assert stored["answered"]["sensitivity"]["value"] >= 0.95
    assert "own operating points hold again" in live.run("revert").stdout
