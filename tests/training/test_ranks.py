"""Two real gloo ranks under torchrun, against one process."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from methods import toys
from shapes import shapes, write_shapes
from training import on_ranks

import fewlabel
from fewlabel.networks.trunk import as_batch

HERE = Path(__file__).parent
pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="the launcher hands a socket to torch by its descriptor"),
    pytest.mark.xdist_group("ranks"),
]


def torchrun(*arguments):
    command = [sys.executable, HERE / "local_torchrun.py", *arguments]
    environment = os.environ | {"PYTHONPATH": str(HERE.parent), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torchrun(HERE / "on_ranks.py", folder := tmp_path_factory.mktemp("ranks"))
    return folder


@pytest.fixture(scope="module")
def seen(folder):
    return [torch.load(folder / f"{rank}.pt", weights_only=False) for rank in range(2)]


def test_two_ranks_hold_the_same_state_and_match_one_process(seen):
    for title, case in on_ranks.CASES.items():
        first, second = (rank["states"][title] for rank in seen)
        torch.testing.assert_close(first, second, rtol=0, atol=0, msg=f"{title}: the ranks differ")
        torch.testing.assert_close(first, on_ranks.state(*case), rtol=0, atol=1e-4, msg=f"{title}: {{}}".format)
    assert [rank["rows trained"] for rank in seen] == [3, 2]


def test_a_signal_to_one_rank_stops_both_and_the_resume_is_exact(seen):
    """With batch norm and dropout."""
    for resumed, unbroken in (rank["resumed"] for rank in seen):
        torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
        torch.testing.assert_close(resumed, seen[0]["resumed"][0], rtol=0, atol=0)


def test_each_image_is_embedded_by_exactly_one_rank(seen):
    shares = [torch.cat(rank["embedded"]) for rank in seen]
    assert [len(share) for share in shares] == [151, 150]
    assert len(torch.cat(shares).unique(dim=0)) == 301
    expected = toys.parts("fixmatch", "head")[2].cache.trunk(
        as_batch(toys.pictures(301, 9).pixels(), torch.device("cpu"))
    )
    for rank in seen:
        np.testing.assert_array_equal(rank["embeddings"], expected)


def test_each_image_is_predicted_by_exactly_one_rank(seen, folder):
    images = np.concatenate([shapes(100, 2)[0], shapes(1, 3)[0][:1]])
    assert seen[0]["rows"] == seen[1]["rows"] == fewlabel.predict(folder / "run", images)
    assert sorted(sum(map(len, rank["predicted"])) for rank in seen) == [150, 151]
    with (folder / "predictions.csv").open(encoding="utf-8-sig") as file:
        assert [row["label"] for row in csv.DictReader(file)] == [row["label"] for row in seen[0]["rows"]]


def test_a_run_is_written_once_and_scores_as_its_saved_model(seen, folder):
    written = json.loads((folder / "run" / "result.json").read_text())
    assert all(rank["result"] == rank["again"] == written for rank in seen)
    assert fewlabel.evaluate(folder / "run", shapes(7, 1))["accuracy"] == written["test"]["accuracy"]
    assert (folder / "run" / "report.html").exists()
    assert seen[0]["planned"] == seen[1]["planned"]


def test_a_refusal_reaches_every_rank(seen):
    assert seen[0]["refusals"] == seen[1]["refusals"]
    for message, cause in zip(seen[0]["refusals"], ["other settings", "different images", "torchrun"], strict=True):
        assert cause in message


def test_the_command_prints_once(folder, tmp_path):
    done = torchrun("-m", "fewlabel", "evaluate", folder / "run", write_shapes(tmp_path, 3), "--json")
    assert json.loads(done.stdout)["count"] == 9
    assert done.stderr.count("Read ") == 1
