"""A small world in which the truth is known: blurry patterns of three kinds, a fifth of them hopelessly noisy."""

import csv
import shutil
import uuid

import numpy as np
import pytest
from PIL import Image

import fewlabel
from fewlabel.growing import report_data

CLASSES = ["ant", "bee", "cat"]
QUICK = {
    "backbone": "lenet5",
    "method": "supervised",
    "steps": 60,
    "folds": 2,
    "mirror": False,
    "learning_rate": 0.02,
    "near_copies": False,
}


class World:
    classes, quick = CLASSES, QUICK

    def __init__(self, root):
        self.root, self.truth = root, {}
        self.given, self.pool = self.make("given", 240, by_class=True), self.make("pool", 480)

    def make(self, name, count, by_class=False, stripes=0, kinds=(0, 1, 2), noisy=0.2):
        """``stripes`` marks every image, as another camera would. Kind 3 is of no class, but passes for an ant."""
        rng = np.random.default_rng(list(name.encode()))
        colours = np.array([[150, 90, 90], [90, 150, 90], [90, 90, 150], [175, 110, 60]])
        for number in range(count):
            label = kinds[number % len(kinds)]
            colour = colours[label] if rng.random() > noisy else colours[:3].mean(0)
            pixels = colour + rng.normal(0, 6, 3) + rng.normal(0, 25, (16, 16, 3))
            pixels[:8] += stripes
            pixels[8:] -= stripes
            file = self.root / name / (CLASSES[label] if by_class else "") / f"{name}-{number}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file)
            self.truth[file.name] = [*CLASSES, "other"][label]
        return self.root / name

    def grow(self, out, *more, labelled=None, **options):
        options = {"unlabelled": self.pool, "precision": 0.85, "baseline": False} | QUICK | options
        return fewlabel.grow([labelled or self.given, *more], out=out, **options)

    def true_label(self, path):
        return self.truth[path.rpartition("/")[2]]

    def person(self, paths):
        return [self.true_label(path) for path in paths]

    def rows(self, file):
        with file.open(encoding="utf-8-sig", newline="") as opened:
            return list(csv.DictReader(opened))

    def answer(self, file, say=None):
        """Fill in a table as a person would."""
        rows = self.rows(file)
        for number, row in enumerate(rows):
            row["label"] = say(number, row) if say else self.true_label(row["path"])
        with file.open("w", encoding="utf-8", newline="") as opened:
            writer = csv.DictWriter(opened, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return file

    def added_right(self, run):
        added = [row for row in self.rows(run / "labels.csv") if row["source"] == "model"]
        return np.array([row["label"] == self.true_label(row["path"]) for row in added])


@pytest.fixture(scope="session")
def _small_maps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_data, "_MAPPED_GIVEN", 5)
        patch.setattr(report_data, "MAPPED_POOL", 10)
        yield


@pytest.fixture(scope="session")
def world(tmp_path_factory, _small_maps):
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="session")
def grown(world):
    """A finished run whose given labels were said to speak for the pool, and its result."""
    options = {"calibration": "held-out", "rounds": 2, "class_folders": True, "baseline": True}
    return world.root / "run", world.grow(world.root / "run", **options)


@pytest.fixture(scope="session")
def unanswered(world):
    """A finished run with the defaults, which has added nothing yet."""
    world.grow(world.root / "unanswered", class_folders=True)
    return world.root / "unanswered"


@pytest.fixture
def copied(world):
    """A copy of a run, as far from the images as the run itself."""
    return lambda run: shutil.copytree(run, world.root / f"copy-{uuid.uuid4().hex}")
