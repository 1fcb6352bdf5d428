import contextlib
import io
from pathlib import PurePosixPath

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.data import label_table, planning
from app.data.planning import PlannedImage
from app.data.spreadsheets import UnusableTable
from ml.patients import patient_key

FILES = ["set/images/0061.png", "set/images/Zoë.png"]
CLEAN = "file,label,patient\n0061.png,normal,007\nZoë.png,pneumonia,Ü-1\n"
EXPECTED = [(FILES[0], "normal", "7"), (FILES[1], "pneumonia", "ü-1")]


def plan(table, files=FILES, name="set/labels.csv"):
    content = table.encode() if isinstance(table, str) else table
    steps = planning.plan([PurePosixPath(path) for path in (name, *files)], lambda _: content).steps
    return [
        (step.path, step.label, step.patient and patient_key(step.patient))
        if isinstance(step, PlannedImage)
        else f"{step.status}: {step.detail}"
        for step in steps
    ]


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


SAVED = {
    "clean": CLEAN,
    "CSV UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CSV in a European Windows": CLEAN.replace(",", ";").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "an old Mac": CLEAN.replace("\n", "\r"),
    "a title and gaps": "sep=,\nChest films, 2026\n,,\n" + CLEAN.replace("\n", ",,\n,,\n"),
    "typed loosely": ' Image Name , "Diagnosis",Patient ID\n'
    "61 , Normal. ,7.0\nZOE\u0308.PNG,PNEUMONIA, ü-1",
    "whole paths": CLEAN.replace("0061", "D:\\study\\images\\0061").replace("Zoë", "./images/Zoë"),
    "yes and no": "patient,pneumonia,file\n7,0,0061.png\nÜ-1,Yes,Zoë.png",
    "xlsx": workbook(
        [["Notes"]],
        [
            ["Chest films"],
            [],
            ["File", "Pneumonia?", "MRN"],
            [61, False, 7.0],
            ["Zoë", True, "Ü-1"],
        ],
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_labels(form):
    assert plan(SAVED[form]) == EXPECTED


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("file,label\n0061.png,1", "row 2: The label “1” could mean either class"),
        ("file,label\n0061.png,not pneumonia?", "neither normal nor pneumonia"),
        ("file,label,patient\n0061.png,normal,1.23457E+11", "Excel has rounded"),
        (
            "file,label\n0061.png,normal\n0061,pneumonia",
            "conflict: It is normal by labels.csv, row 2",
        ),
        ("file,label,patient\n0061.png,normal,a\n0061.png,normal,b", "two patients"),
        ("file,patient,label\n0061.png,Test, Ann,normal", "do not line up"),
        ("file,label,diagnosis\n0061.png,normal,pneumonia", "label and diagnosis could each"),
        ("0061.png,normal", "needs a header row"),
        ("file,label\nlost.png,normal", "There is no file “lost.png”"),
        ("file,label\nelsewhere/0061.png,normal", "There is no file"),
        ("file,label,split\n0061.png,normal,Test", "held_out"),
        (b"PK\x03\x04cut short", "cannot be read"),
    ],
)
def test_what_is_unclear_is_named_and_not_added(table, cause):
    steps = plan(table, FILES[:1])

    assert all(isinstance(step, str) for step in steps)
    assert cause in "\n".join(steps)


def test_a_name_in_two_folders_needs_its_folder():
    files = ["set/a/1.png", "set/b/1.png"]

    assert "could be set/a/1.png or set/b/1.png" in plan("file,label\n1.png,normal", files)[0]
    assert plan("file,label\nb/1.png,normal", files)[1] == ("set/b/1.png", "normal", None)


def test_a_missing_file_is_not_taken_from_another_wards_folder():
    files, table = ["set/a/1.png", "set/b/2.png"], "file,label\n2.png,normal"

    assert "There is no file" in plan(table, files, name="set/a/labels.csv")[0]
    assert plan(table, files, name="set/tables/labels.csv")[1] == (files[1], "normal", None)


def test_a_table_and_class_folders_add_up_unless_they_disagree():
    files = ["set/NORMAL/a.png", "set/NORMAL/b.png"]
    steps = plan("file,label,patient\na.png,,p1\nb.png,pneumonia,p2", files)

    assert steps[0] == (files[0], "normal", "p1")
    assert steps[1] == "conflict: It is pneumonia by labels.csv, row 3 but normal by its folder."


def test_a_table_named_test_holds_its_images_out():
    assert all("held_out" in step for step in plan(CLEAN, name="set/test_labels.csv"))


@given(st.binary(max_size=60) | st.text(',;\t"\r\n\x00 a1', max_size=40).map(str.encode))
def test_any_rows_are_read_or_refused(rows):
    with contextlib.suppress(UnusableTable):
        assert all(row.number > 1 for row in label_table.read(b"file,label,patient\n" + rows))
