"""Programs that follow the manual of an earlier release still find all that they call, import and set."""

import importlib
import inspect
import tomllib
from pathlib import Path

import pytest
import typer
from shapes import QUICK, shapes

import fewlabel
from fewlabel.cli import app

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = tomllib.loads((FIXTURES / "interface-0.1.0.toml").read_text(encoding="utf-8"))
SETTINGS = RELEASED["settings"]


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_a_function_takes_the_same_arguments(name):
    positional, keywords = RELEASED["functions"][name].values()
    signature = inspect.signature(getattr(fewlabel, name))
    bound = signature.bind(*positional, **dict.fromkeys(keywords))
    assert [bound.arguments[argument] for argument in positional] == positional
    assert name in fewlabel.__all__


@pytest.mark.parametrize(("name", "options"), RELEASED["commands"].items(), ids=RELEASED["commands"])
def test_a_command_has_its_options(name, options):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    assert set(options) <= {option for parameter in command.params for option in parameter.opts}


@pytest.mark.parametrize(("module", "names"), RELEASED["imports"].items(), ids=RELEASED["imports"])
def test_the_parts_of_methods_can_be_imported(module, names):
    assert set(names) <= set(dir(importlib.import_module(module)))


def refusal(verb, folder, **settings):
    """What is said of these settings. One that never existed is added, so that no run begins."""
    with pytest.raises(fewlabel.FewlabelError, match="unheard_of") as raised:
        verb(shapes(2), unlabelled=shapes(2, 1)[0], out=folder, **{"unheard_of": 1} | settings)
    return str(raised.value)


@pytest.mark.parametrize("verb", [fewlabel.train, fewlabel.grow])
def test_every_setting_takes_the_same_values(verb, tmp_path):
    keys = SETTINGS["train"] | SETTINGS["data"] | (SETTINGS["grow"] if verb is fewlabel.grow else {})
    if verb is fewlabel.grow:
        del keys["held_folds"]  # which it has always refused
    nothing_else = refusal(verb, tmp_path)
    assert nothing_else not in (refusal(verb, tmp_path, stepz=1), refusal(verb, tmp_path, passes="some"))
    for key, values in keys.items():
        for value in values:
            assert refusal(verb, tmp_path, **{key: value}) == nothing_else


@pytest.mark.parametrize("method", RELEASED["methods"])
def test_every_setting_of_a_method_takes_the_same_values(method, tmp_path):
    for key, values in RELEASED["methods"][method].items():
        for value in values:
            assert refusal(fewlabel.train, tmp_path, method=method, **{key: value}) == refusal(fewlabel.train, tmp_path)


@pytest.mark.parametrize("study", RELEASED["studies"]["ready"])
def test_a_ready_study_is_still_found(study, tmp_path):
    with pytest.raises(fewlabel.FewlabelError, match="--data"):
        fewlabel.study(study, out=tmp_path / "study", dry_run=True)


def test_the_released_example_of_a_method_trains(tmp_path):
    method = f"{FIXTURES / 'agreement-0.1.0.py'}:Agreement"
    options = QUICK | {"steps": 40, "held_folds": 0, "baseline": False, "margin": 0.3, "test": shapes(10, 2)}
    result = fewlabel.train(shapes(4), unlabelled=shapes(20, 1)[0], method=method, out=tmp_path / "run", **options)
    assert result["counts"]["unlabelled_used"] == 60
    assert result["test"]["accuracy"] > 0.8
