"""Fills a node through the released code, and prints what its API then says, as JSON.

`test_upgrade.py` runs this in an export of the release, so the imports here are the release's.
"""

import json
import sys
from pathlib import Path

from app.node import Node
from app.settings import Settings

from app.operations import backups
from app.studies import cohorts
from ml.patients import Split
from tests.support import films
from tests.support.nodes import PASSWORD, import_folder, label, predict
from tests.support.scripted_hub import ScriptedHub, tally

folder = Path(sys.argv[1])
node = Node(Settings(home=folder / "home", database_url=sys.argv[2] or None, scope_check=False))
hub = ScriptedHub(node)
admin = hub.admin
admin.post("/api/users", json={"name": "reader", "role": "radiologist", "password": PASSWORD})
admin.put("/api/data/ages", json={"youngest": 2, "oldest": 9}).raise_for_status()
admin.put("/api/participation", json={"automatic": True, "batch_size": 7, "max_epochs": 3})

examination = {
    "SpecificCharacterSet": "ISO_IR 192",
    "PatientID": "00000061",
    "IssuerOfPatientID": "North",
    "PatientName": "Zoë^Quill=山田^太郎",
    "PatientAge": "004Y",
    "StudyDate": "20260301",
    "StudyInstanceUID": "1.2.30",
    "AccessionNumber": "ACC-77",
    "StationName": "XR2",
}
sent = {
    "frontal": predict(admin, films.dicom(films.pixels(seed=1), ViewPosition="AP", **examination)),
    "lateral": predict(admin, films.dicom(films.pixels(seed=2), ViewPosition="LL", **examination)),
    "adult": predict(admin, films.film(seed=3), age_years=40),
    "twin": predict(admin, films.film(seed=4), patient="a"),
    "other twin": predict(admin, films.film(seed=4), patient="b"),
    "lost": predict(admin, films.film(seed=5)),
}
studies = {name: answer.json()["id"] for name, answer in sent.items()}
for verdict in ("normal", "pneumonia"):
    label(admin, studies["frontal"], verdict)
import_folder(node, films.write_hospital(folder / "films", 2, 11, films_each=1))
cohorts.training_examples(node, round_number=1)
cohorts.held_back_examples(node, Split.VALIDATION)
imported = admin.get("/api/studies?result=unread").json()["studies"]
admin.delete(f"/api/studies/{next(s['id'] for s in imported if s['split'] == 'validation')}")
next(file for file in node.images.files() if file.read_bytes() == films.film(seed=5)).unlink()

site = hub.add_site("North")
hub.start(rounds=2, input_size=64)
made = hub.play_round(site, tally(), tally(missed=3))["version"]
hub.play_round(site, tally(missed=20), tally())
admin.put("/api/pin", json={"version": sent["frontal"].json()["model_version"]}).raise_for_status()
(folder / "version.zip").write_bytes(admin.get(f"/api/models/{made}/export").content)
timeline = site.check_in()["timeline"]

paths = ["/api/studies", "/api/studies?result=unread", "/api/data", "/api/monitoring"]
paths += ["/api/rounds", "/api/runs", "/api/lineage", "/api/models", "/api/models/served"]
paths += ["/api/sites", "/api/tokens", "/api/users", "/api/participation"]
said = {path: admin.get(path).raise_for_status().json() for path in paths}
audit = admin.get("/api/audit?limit=500").json()
backups.write(node, folder / "backup.zip", "a test", lambda _share: None)
credentials = {"admin": admin.headers["Authorization"], "site": site.http.headers["Authorization"]}
notes = {"studies": studies, "said": said, "audit": audit, "made": made, "timeline": timeline}
print(json.dumps(notes | credentials))
