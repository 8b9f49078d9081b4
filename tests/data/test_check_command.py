import json
import subprocess
import sys

import pytest
from data.making import class_folders, write

import fewlabel
from fewlabel.data.readers.tables import read_table
from fewlabel.errors import FewlabelError


def check(*arguments):
    command = [sys.executable, "-c", "from fewlabel.cli import main; main()", "check", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_check_shows_the_classes_and_where_a_tables_paths_led(tmp_path):
    photos = class_folders(tmp_path / "photos")
    table = write(tmp_path / "labels.csv", "happy0.png,ant\nhappy1.png,ant\nsad0.png,bee\n")
    result = json.loads(check(table, "--json").stdout)
    assert (result["class_counts"], result["image_folders"]) == ({"ant": 2, "bee": 1}, {str(table): str(photos)})
    assert f"Classes: ant (2), bee (1).\nThe images of {table} are in {photos}\n" in check(table).stdout


def test_what_a_reader_doubts_is_a_finding(tmp_path):
    write(class_folders(tmp_path / "data") / "angry.zip", "")
    table = write(tmp_path / "labels.csv", "happy0.png,happy\nsad0.png,NA\n")
    kinds = [finding["kind"] for finding in fewlabel.check(tmp_path / "data", unlabelled=tmp_path / "data")["findings"]]
    assert kinds.count("passed_over") == 1
    assert "doubtful_class" in [finding["kind"] for finding in fewlabel.check(table)["findings"]]


@pytest.mark.parametrize("setting", ["path_column", "label_column"])
def test_a_column_that_no_table_has_is_refused(tmp_path, setting):
    table = write(class_folders(tmp_path) / "labels.csv", "path,label\nhappy0.png,x\nsad0.png,y\n")
    with pytest.raises(FewlabelError, match="no column 'slip'"):
        fewlabel.check(table, **{setting: "slip"})


def test_check_reports_lists_and_overwrites_nothing(tmp_path):
    write(class_folders(tmp_path / "train") / "sad" / "broken.png", "")
    result = json.loads(check(tmp_path / "train", "--json", "--out", tmp_path / "left.csv").stdout)
    assert (result["counts"]["labelled"], result["findings"][0]["kind"]) == (6, "unreadable")
    assert read_table(tmp_path / "left.csv")["path"] == ["train/sad/broken.png"]
    write(tmp_path / "left.csv", "my notes")
    again = check(tmp_path / "train", "--out", tmp_path / "left.csv")
    assert (again.returncode, "not as fewlabel wrote it" in again.stderr) == (2, True)
