import json
import subprocess
import sys

from data.making import class_folders, write

from fewlabel.data.tables import read_table


def check(*arguments):
    command = [sys.executable, "-c", "from fewlabel.cli import main; main()", "check", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_check_shows_the_classes_and_where_a_tables_paths_led(tmp_path):
    photos = class_folders(tmp_path / "photos")
    table = write(tmp_path / "labels.csv", "happy0.png,ant\nhappy1.png,ant\nsad0.png,bee\n")
    result = json.loads(check(table, "--json").stdout)
    assert (result["class_counts"], result["image_folders"]) == ({"ant": 2, "bee": 1}, {str(table): str(photos)})
    assert f"Classes: ant (2), bee (1).\nThe images of {table} are in {photos}\n" in check(table).stdout


def test_check_reports_lists_and_overwrites_nothing(tmp_path):
    write(class_folders(tmp_path / "train") / "sad" / "broken.png", "")
    result = json.loads(check(tmp_path / "train", "--json", "--out", tmp_path / "left.csv").stdout)
    assert (result["counts"]["labelled"], result["findings"][0]["kind"]) == (6, "unreadable")
    assert read_table(tmp_path / "left.csv")["path"] == ["train/sad/broken.png"]
    write(tmp_path / "left.csv", "my notes")
    again = check(tmp_path / "train", "--out", tmp_path / "left.csv")
    assert (again.returncode, "not as fewlabel wrote it" in again.stderr) == (2, True)
