"""Whatever a refusal proposes is run here, as it would be pasted."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from data.making import listing, tree, write

import fewlabel
from fewlabel.cli import main
from fewlabel.errors import FewlabelError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the advice is split as a POSIX shell would")

NAMES = [f"{number}.png" for number in range(6)]
TABLE = "image,emotion\n" + "".join(f"{name},{'xy'[number % 2]}\n" for number, name in enumerate(NAMES))
SMALL = shlex.split("--backbone tiny --steps 2 --batch-size 4 --set baseline=false --set folds=2")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", [*map(str, words), "--json"])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert not stopped.value.code, printed.err
        return json.loads(printed.out)

    return run


def make(root, folders, tables):
    tree(root, *(f"{folder}/{name}" for folder in folders.split() for name in NAMES))
    for name, text in tables.items():
        write(root / name, text)
    return root


def refusal(source):
    with pytest.raises(FewlabelError) as error:
        fewlabel.check(source)
    return str(error.value)


@pytest.mark.parametrize(
    ("folders", "tables", "named"),
    [
        ("images test/other", {"data/legend.csv": TABLE}, "data/legend.csv"),
        ("photos test/other", {"data/legend.csv": TABLE}, "data/legend.csv photos"),
        ("images test/x test/y", {"data/legend.csv": TABLE}, "data/legend.csv test"),
        ("images test", {"data/legend.csv": TABLE}, "data/legend.csv images"),
        ("images test", {"legend.csv": TABLE}, "legend.csv images"),
        ("images/x images/y test", {"notes.csv": "a,b\n1,2\n"}, "images"),
        ("images/x images/y val/x val/y test/x test/y", {}, "images test val"),
        ("train test", {"train.csv": TABLE}, "train.csv train"),
        ("images thumbnails/small", {"data/legend.csv": TABLE}, "data/legend.csv"),
        ("images", {"train.csv": TABLE, "sample_submission.csv": TABLE.replace("y\n", "x\n")}, "train.csv"),
    ],
)
def test_a_proposed_command_trains(tmp_path, run, folders, tables, named):
    root = make(tmp_path / "my set", folders, tables)
    write(tmp_path / "run" / "notes.txt", "The usual name is taken.")
    message = refusal(root)
    words = shlex.split(message[message.index("fewlabel train") :])
    assert [Path(word) for word in words if word.startswith(str(root))] == [root / name for name in named.split()]
    run(*words, *SMALL)
    assert {row["label"] for row in fewlabel.predict(words[-1], root)} <= {"x", "y"}
    if "class_level=1" in message:
        assert len(run("fewlabel", "check", root, "--set", "class_level=1")["classes"]) > 1


def test_no_command_is_proposed_where_none_would_work(tmp_path):
    assert "fewlabel train" not in refusal(make(tmp_path, "images test", {}))


ONE_HOT = "image,age,x,y\n" + "".join(f"{name},{n + 20},{n % 2},{1 - n % 2}\n" for n, name in enumerate(NAMES))


@pytest.mark.parametrize(
    ("folders", "table", "text", "start", "classes"),
    [
        ("other", "labels/labels.csv", TABLE, "--images", "xy"),
        ("crops masks", "labels.csv", TABLE, "--images", "xy"),
        ("images", "labels.csv", ONE_HOT, "--set label_column=x", "xy"),
        ("images", "labels.csv", "image,x,y\n0.png,1,1\n1.png,0,1\n", "--set", "01"),
    ],
)
def test_a_proposed_option_reads_the_table(tmp_path, run, folders, table, text, start, classes):
    table = make(tmp_path / "my set", folders, {table: text}) / table
    message = refusal(table)
    assert run("fewlabel", "check", table, *shlex.split(message[message.rindex(start) :]))["classes"] == list(classes)


@pytest.mark.parametrize(("above", "below"), [("", ""), ("", "/day1"), ("archive/", "/day1")])
def test_the_proposed_subject_is_the_person(tmp_path, run, above, below):
    folders = " ".join(f"{above}{who}/{what}{below}" for who in ("ann", "bob", "cy") for what in "xy")
    message = refusal(root := make(tmp_path / "set", folders, {}))
    *options, pattern = shlex.split(message[message.index("--set class_level=2") :])
    assert run("fewlabel", "check", root, *options, pattern)["classes"] == ["x", "y"]
    assert set(listing(root, class_level=2, subject=pattern).roles.labelled["subject"]) == {"ann", "bob", "cy"}
