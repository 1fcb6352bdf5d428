"""What a file leaves on disk and in memory, when all goes well and when it does not."""

import gc
import io
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import PurePath

import pytest
from sqlalchemy import event

from app.accounts.roles import COMMAND_LINE
from app.core.blobs import BlobStore, Incoming, digest_of
from app.core.errors import InvalidInput
from app.operations import pruning
from app.studies import intake, orphan_files
from app.studies.identity import Stated
from app.studies.intake import Upload
from tests.support import films


def take_in(node, content, **stated):
    upload = Upload(io.BytesIO(content), PurePath("a.png"), COMMAND_LINE, Stated(**stated))
    return intake.take_in(node, upload)


def stored_files(node):
    return {file.name for file in node.images.folder.glob("*/*")}


def test_films_that_arrive_together_are_grouped_as_if_one_by_one(make_node, database_url):
    node = make_node(shipped_model=True, database_url=database_url)
    sent = [(seed % 4, "1.2.3" if seed % 4 < 2 else None) for seed in range(16)]
    with ThreadPoolExecutor(8) as pool:
        receipts = pool.map(
            lambda each: take_in(node, films.film(seed=each[0]), study_instance_uid=each[1]), sent
        )
    studies = [receipt.study.id for receipt in receipts]

    assert studies == [studies[0], studies[0], studies[2], studies[3]] * 4
    assert (len(set(studies)), len(stored_files(node))) == (3, 4)


def test_a_film_whose_commit_failed_is_swept_and_no_other(serving_node):
    def fail_at_a_prediction(_connection, _cursor, statement, *_):
        if statement.startswith("INSERT INTO predictions"):
            raise RuntimeError

    node = serving_node
    never_marked = node.images.add(b"a film that an older copy of the database lacks")
    kept, orphan = (digest_of(films.film(seed=seed)) for seed in (1, 2))
    take_in(node, films.film(seed=1))
    node.images.path(kept).with_suffix(orphan_files.MARK).touch()  # As after a kill at the commit.
    event.listen(node.engine, "before_cursor_execute", fail_at_a_prediction)
    with pytest.raises(RuntimeError):
        take_in(node, films.film(seed=2))

    pruning.discard_abandoned(node)
    assert orphan in stored_files(node)
    for file in node.images.folder.glob("*/*"):
        os.utime(file, (0, 0))
    pruning.discard_abandoned(node)
    assert stored_files(node) == {kept, never_marked}


def test_a_copy_is_admitted_if_its_original_is_deleted_meanwhile(tmp_path):
    store = BlobStore(tmp_path)
    digest = store.add(b"film")
    with closing(Incoming(store, b"film")) as copy:
        copy.sync()
        store.path(digest).unlink()
        copy.admit()

    assert store.read(digest) == b"film"


@pytest.mark.parametrize(
    "content",
    [films.film()[:-200], films.dicom(films.pixels(), PatientID="A3")],
    ids=["damaged", "another patient's"],
)
def test_a_refused_file_leaves_memory_at_once(serving_node, content):
    freed = threading.Event()

    class Watched(bytes):
        def __del__(self):
            freed.set()

    class File(io.BytesIO):
        def read(self, size=None):
            return content[:size] if size else Watched(content)

    upload = Upload(File(), PurePath("a"), COMMAND_LINE, Stated(patient_id="B9"))
    gc.disable()  # It counts objects, not bytes, so it may not come until gigabytes wait for it.
    try:
        with pytest.raises(InvalidInput) as _still_held:
            intake.take_in(serving_node, upload)
        assert freed.wait(10)
    finally:
        gc.enable()


def test_importing_the_whole_application_starts_no_thread():
    check = "import threading, app.server.serve, worker.tasks; print(threading.active_count())"

    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "1\n"
