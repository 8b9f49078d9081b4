"""``suggest --class``, and the time that ``suggest`` may take."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import fewlabel
from fewlabel import FewlabelError
from fewlabel.analysis.retrieval import likeliest
from fewlabel.cli import app
from fewlabel.data.listing import Listing
from fewlabel.growing import suggestions
from fewlabel.growing.suggestions import class_numbers


@pytest.fixture(scope="module")
def rare(world):
    """A run whose pool is one tenth bees and one tenth cats."""
    pool = world.make("mostly-ants", 600, kinds=(0,) * 8 + (1, 2), noisy=0.05)
    fewlabel.train(world.given, unlabelled=pool, held_folds=0, out=world.root / "rare", **world.quick)
    return world.root / "rare"


@pytest.mark.parametrize("words", [["bee", "Cat"], ["bee,cat"], ["bee", "--class", "cat"]])
def test_rare_classes_are_found(world, rare, words):
    done = CliRunner().invoke(app, ["suggest", str(rare), "--class", *words, "--count", "40"], catch_exceptions=False)
    assert done.exit_code == 0
    rows = world.rows(rare / "suggestions.csv")
    found = world.person(row["path"] for row in rows)
    assert len({row["path"] for row in rows}) == 40
    assert min(found.count("bee"), found.count("cat")) >= 10
    assert found.count("ant") <= 4
    assert {(row["label"], row["source"], row["sampled"]) for row in rows} == {("", "asked", "")}  # they never vouch


def test_a_class_that_is_never_the_best_guess_gets_its_turn_and_copies_wait():
    probabilities = np.array([[0.1, 0.9, 0], [0.11, 0.89, 0], [0.2, 0.8, 0], [0.7, 0.1, 0.2], [0.8, 0.1, 0.1]])
    assert likeliest(probabilities, [1, 2], np.array([0, 0, 1, 2, 3]), 9).tolist() == [0, 3, 4, 2, 1]


def test_a_class_that_the_pool_lacks_gives_up_some_of_its_turns():
    present = np.arange(100) < 50
    probabilities = np.column_stack([~present * 0.99, present * np.linspace(1, 0.9, 100), ~present * 0.01])
    assert 12 < present[likeliest(probabilities, [1, 2], np.arange(100), 21)].sum() < 17


def test_names_are_matched_or_refused(rare):
    assert class_numbers(["a,b", "Happy,b", "b"], ["b", "a,b", "happiness"]) == [1, 2, 0]
    with pytest.raises(FewlabelError, match=r"no class 'dog'.*ant, bee, cat"):
        fewlabel.suggest(rare, classes="dog")
    with pytest.raises(FewlabelError, match="no --class"):
        fewlabel.suggest(rare, classes="bee", random=True)
    with pytest.raises(FewlabelError, match="above 0"):
        fewlabel.suggest(rare, minutes=0)
    with pytest.raises(FewlabelError, match="put --class before it"):
        CliRunner().invoke(app, ["suggest", str(rare), "bee"], catch_exceptions=False)


@pytest.mark.parametrize("classes", [None, ["bee"]])
def test_a_slow_model_reads_only_part_of_the_pool(rare, classes, monkeypatch, capsys):
    seconds = itertools.count(0, 100)
    monkeypatch.setattr(suggestions, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    assert len(fewlabel.suggest(rare, 10, classes=classes)) == 10
    assert "of 600 images. More --minutes" in capsys.readouterr().err


def test_slow_pictures_are_not_all_opened(rare, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    monkeypatch.setattr(Listing, "seconds_per_image", lambda *_: 10.0)
    assert len(fewlabel.suggest(rare, 10, classes="bee")) == 10
    assert "time to open 500 of the 600" in capsys.readouterr().err
