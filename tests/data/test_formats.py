"""A labelling tool of one's own is one class and one entry."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from shapes import CLASSES, write_shapes

import fewlabel
from fewlabel.annotation.questions import Questions, write_questions
from fewlabel.data.formats.base import LabelFormat
from fewlabel.data.formats.registry import FORMATS
from fewlabel.data.readers.columns import Table


class Tags(LabelFormat):
    title, writes, endings = "a tag export", "tags", (".xml",)

    def read(self, path, settings):
        rows = [[image.get("path"), image.get("label")] for image in ElementTree.parse(path).getroot()]
        return Table(path, ["path", "label"], rows, range(1, len(rows) + 1))

    def write(self, questions, path, inputs):
        images = "".join(f'<image path="{key}" label="{Path(key).parent.name}"/>' for key in questions.keys)
        path.write_text(f"<images>{images}</images>")
        return [path]


@pytest.fixture
def questions(tmp_path):
    keys = np.array([str(file) for file in write_shapes(tmp_path / "images", 2).rglob("*.png")], object)
    FORMATS.append(Tags())
    yield Questions(CLASSES, keys, "asked", "", lambda: None)
    FORMATS.pop()


def test_a_new_format_is_written_and_read(questions, tmp_path, capsys):
    (file,) = write_questions(questions, tmp_path / "asked.XML")
    assert fewlabel.check(file)["class_counts"] == dict.fromkeys(CLASSES, 2)
    assert "as a tag export" in capsys.readouterr().err


def test_an_unknown_ending_is_answered_with_every_format(questions, tmp_path):
    with pytest.raises(fewlabel.FewlabelError, match=r"\.csv for a table, or in \.json for Label .* \.xml for tags"):
        write_questions(questions, tmp_path / "asked.doc")
