"""A folder of pictures whose class is their colour, and a stand-in who knows it."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

COLOURS = {"blue": (60, 70, 190), "green": (60, 170, 70), "red": (190, 70, 60), "other": (170, 170, 60)}


class Photos:
    """Called with paths, it answers from the truth."""

    def __init__(self, folder):
        self.folder, self.truth, self.asked = folder, {}, []
        self.options = {
            "out": folder.parent / "out",
            "classes": "blue,green,red",
            "backbone": "tiny",
            "dtype": "float32",
        }
        folder.mkdir()

    def add(self, count, kinds=("blue", "green", "red"), noise=22):
        rng, first = np.random.default_rng(len(self.truth)), len(self.truth)
        for number in range(first, first + count):
            self.draw(f"{number:04}.png", kinds[number % len(kinds)], rng, noise)
        return self

    def draw(self, name, kind, rng, noise=0):
        pixels = np.add(COLOURS[kind], rng.normal(0, noise, 3)) + rng.normal(0, 20, (16, 16, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(self.folder / name)
        self.truth[name] = kind

    def __call__(self, paths):
        self.asked += paths
        return [self.truth[Path(path).name] for path in paths]

    def answers(self, loop, items):
        return dict(zip([item.id for item in items], self([loop.key(item.id) for item in items]), strict=True))

    def work(self, loop, until="finished"):
        """Answer page after page, until one is of this phase."""
        while (page := loop.page()).phase != until:
            assert page.items, page
            loop.answer(self.answers(loop, page.items), f"page {len(self.asked)}")
        return page

    def table(self, out=None):
        from fewlabel.data.readers.tables import read_table

        columns = read_table((out or self.options["out"]) / "labels.csv")
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return {Path(row["path"]).name: row for row in rows}


@pytest.fixture
def photos(tmp_path):
    return Photos(tmp_path / "photos")
