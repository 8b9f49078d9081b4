"""Names that hold markup, quotes, paths or formulas stay text, from the source to every file that we write."""

import csv
import io
import os
import shlex
import sys

import pytest
from data.making import labels, load, tree
from pathvalidate import is_valid_filename
from PIL import Image
from shapes import QUICK, shapes

import fewlabel
from fewlabel import FewlabelError
from fewlabel.cli import main
from fewlabel.data.readers.tables import read_table, write_table
from fewlabel.growing import report_data

CLASSES = ["=1+1", "../../up", '<img src="x">', "it's, {n}", "CON", ".nul", "~$猫"]
FILES = ["=cmd.png", "@sum(1).png", "-2+3.png", "a,'b'.png", " é;.png", *(['<b>".png', "aux.png"] * (os.name != "nt"))]


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    root = tmp_path_factory.mktemp("names")
    files = [root / name for name in FILES] + [root / f"{number}.png" for number in range(42 - len(FILES))]
    for file, pixels in zip(files, shapes(14)[0], strict=True):
        Image.fromarray(pixels).save(file)
    write_table(root / "given.csv", {"path": files, "label": CLASSES * 4 + [""] * 14})
    options = QUICK | {"steps": 2, "rounds": 1, "calibration": "training", "score_threshold": 0, "near_copies": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_data, "_MAPPED_GIVEN", 3)
        fewlabel.grow(root / "given.csv", class_folders=True, baseline=False, out=root / "run", **options)
    fewlabel.predict(root / "run", root / "given.csv", out=root / "predictions.csv")
    fewlabel.suggest(root / "run", 5, out=root / "ask.csv")
    return root


def test_no_cell_is_a_formula_and_our_tables_read_back_exactly(grown):
    for table in grown.rglob("*.csv"):
        cells = [cell for row in csv.reader(table.read_text(encoding="utf-8-sig").splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    given = labels(load(grown / "given.csv", near_copies=False))
    assert given.items() >= dict(zip(FILES, CLASSES, strict=False)).items()
    assert labels(load(grown / "run" / "labels.csv", near_copies=False)).items() > given.items()
    predicted = read_table(grown / "predictions.csv")
    assert {f"p_{name}" for name in CLASSES} < predicted.keys()
    assert labels(load(grown / "predictions.csv", grown / "given.csv", near_copies=False)).items() > given.items()


def test_class_folders_stay_inside_and_suit_every_system(grown):
    folder = grown / "run" / "classes"
    assert all(is_valid_filename(path.name, "universal") for path in folder.rglob("*"))
    read = fewlabel.check(folder, near_copies=False)
    assert (len(read["classes"]), read["counts"]["labelled"]) == (len(CLASSES), 42)


def test_the_report_shows_them_as_text(grown):
    page = (grown / "run" / "report.html").read_text(encoding="utf-8")
    assert "<img" not in page
    assert "&lt;img src=" in page


def test_they_can_be_printed_to_a_windows_pipe(grown, monkeypatch):
    write_table(grown / "more.csv", {"path": [grown / "30.png"], "label": ["犬{n}"]})
    table = read_table(grown / "given.csv")
    write_table(grown / "two.csv", {"path": table["path"][:28], "label": ["a", "b"] * 14})
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["fewlabel", "check", str(grown / "two.csv"), str(grown / "more.csv")])
    with pytest.raises(SystemExit) as stopped:
        main()
    assert stopped.value.code == 0
    assert rb"\u72ac{n} (1)" in pipe.buffer.getvalue()


def test_a_suggested_command_quotes_its_paths(tmp_path):
    root = tree(tmp_path / "my $(photos); x", "images/a/1.png", "images/b/2.png", "test/a/3.png", "test/b/4.png")
    with pytest.raises(FewlabelError) as error:
        fewlabel.check(root)
    command = str(error.value).partition("as in: ")[2]
    assert shlex.split(command)[:5] == ["fewlabel", "train", str(root / "images"), "--test", str(root / "test")]
