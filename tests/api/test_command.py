"""The installed command, in processes of its own."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from safetensors.numpy import load_file
from shapes import write_shapes

from fewlabel.cli import main

COMMAND = [sys.executable, "-m", "fewlabel"]


def command(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False)


def test_help_imports_nothing_heavy():
    script = "import sys, fewlabel.cli; print({'torch', 'numpy', 'polars', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
    assert "train" in command("--help").stdout


def test_the_demo_gains_from_its_pool_and_prints_only_json(tmp_path):
    done = command("demo", "--out", tmp_path / "run", "--json")
    result = json.loads(done.stdout)
    assert result["counts"]["labelled"] == 20
    assert result["test"]["accuracy"] > result["baseline"]["test"]["accuracy"] > 0.7
    assert "Plan:" in done.stderr


def test_a_killed_run_ends_like_an_unbroken_one(tmp_path):
    options = [write_shapes(tmp_path / "shapes", 12), "--labels-per-class", 3, "--backbone", "tiny", "--steps", 60]
    options += ["--batch-size", 4, "--set", "held_folds=1"]
    with subprocess.Popen([*COMMAND, "train", *map(str, options), "--out", tmp_path / "killed"]) as process:
        while process.poll() is None and not (tmp_path / "killed" / "checkpoints" / "model.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert "Resuming" in command("train", *options, "--out", tmp_path / "killed").stderr
    assert command("train", *options, "--out", tmp_path / "whole").returncode == 0
    runs = [tmp_path / "killed", tmp_path / "whole"]
    np.testing.assert_equal(*(load_file(run / "model" / "model.safetensors") for run in runs))
    assert len({json.dumps(json.loads((run / "result.json").read_text())["estimate"]) for run in runs}) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train absent --out run", "absent"),
        ("train empty --out run", "empty"),
        ("train shapes/bars --out run", "class"),
        ("train shapes --labels-per-class 50 --out run", "50"),
        ("train shapes --set stepz=1 --out run", "Unknown setting 'stepz'"),
        ("train shapes --set steps --out run", "KEY=VALUE"),
        ("train shapes --backbone no_such_net --out run", "Unknown backbone"),
        ("train shapes --test other --out run", "circles"),
        ("predict shapes shapes", "holds no model"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(tmp_path, monkeypatch, capsys, arguments, message):
    write_shapes(tmp_path / "shapes", 3)
    (write_shapes(tmp_path / "other", 3, seed=1) / "bars").rename(tmp_path / "other" / "circles")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["fewlabel", *arguments.split()])
    with pytest.raises(SystemExit) as stopped:
        main()
    printed = capsys.readouterr()
    assert (stopped.value.code, printed.out, printed.err.count("Error: ")) == (2, "", 1)
    assert message in printed.err.partition("Error: ")[2]


def test_methods_are_listed_as_json(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["fewlabel", "methods", "--json"])
    with pytest.raises(SystemExit):
        main()
    assert {"supervised", "fixmatch"} <= {method["name"] for method in json.loads(capsys.readouterr().out)}
