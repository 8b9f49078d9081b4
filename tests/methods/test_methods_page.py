import re
from pathlib import Path

from fewlabel.algorithms.registry import METHODS

PAGE = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")


def rows(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `([\w-]+)` \|(.*)$", section, re.MULTILINE))


def test_the_page_describes_every_method():
    assert rows("Which to pick").keys() == METHODS.keys()


def test_the_variants_on_the_page_are_valid_settings():
    variants = {
        name: dict(re.findall(r"(\w+)=([\w.]+)", row)) for name, row in rows("Departures from the papers").items()
    }
    assert sum(map(len, variants.values())) > 20
    for name, settings in variants.items():
        assert METHODS[name].Settings(**settings).model_fields_set == settings.keys()
