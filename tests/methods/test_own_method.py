import re
from pathlib import Path

import pytest
from methods import toys

from fewlabel.algorithms.registry import METHODS, find_method
from fewlabel.errors import FewlabelError

PAGE = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(# agreement\.py\n.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def example(tmp_path):
    (tmp_path / "agreement.py").write_text(EXAMPLE)
    return f"{tmp_path / 'agreement.py'}:Agreement"


@pytest.mark.parametrize("tune", toys.INPUTS)
def test_the_example_of_the_docs_is_short_and_learns(example, tune, tmp_path):
    assert len(EXAMPLE.splitlines()) < 40
    trainer = toys.trained(example, tune, steps=40, batch_size=8, learning_rate=0.05, margin=0.3)
    assert toys.accuracy(trainer) >= 0.9
    assert trainer.history.pseudo_labels.min() > 0
    assert [file.name for file in tmp_path.iterdir()] == ["agreement.py"]


def test_a_file_runs_again_only_when_it_was_edited(example, tmp_path):
    first = find_method(example)
    assert find_method(example) is find_method(first) is first
    (tmp_path / "agreement.py").write_text(EXAMPLE.replace("0.5", "0.7"))
    assert find_method(example).Settings().margin == 0.7


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "Cannot read"),
        ("", "defines no class 'Own'"),
        ("Own = 3", "not a subclass"),
        ("def broken(:", "SyntaxError"),
        ("\nimport not_installed", "line 2: ModuleNotFoundError"),
        ("from fewlabel.algorithms.base import Method\nclass Own(Method): pass", "no loss"),
        (
            "from fewlabel.algorithms.base import Method\nclass Own(Method):\n loss = print\n class Settings: pass",
            "Settings",
        ),
    ],
)
def test_a_faulty_file_gets_a_plain_message(source, message, tmp_path):
    if source is not None:
        (tmp_path / "own.py").write_text(source)
    with pytest.raises(FewlabelError, match=message):
        find_method(f"{tmp_path / 'own.py'}:Own")


def test_an_unknown_name_lists_the_known_ones():
    assert find_method("FixMatch") is METHODS["fixmatch"]
    with pytest.raises(FewlabelError, match=r"fixmach.*flexmatch.*file\.py:Class"):
        find_method("fixmach")
