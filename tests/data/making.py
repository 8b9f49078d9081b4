"""Small sources for the tests, and a short way to read them."""

from pathlib import Path

import numpy as np
from PIL import Image

from fewlabel.data.listing import Sources, list_sources
from fewlabel.data.readers.sources import open_source
from fewlabel.data.settings import DataSettings
from fewlabel.runtime.seeds import generator


def picture(*name, side=16):
    """Smooth colour blobs that depend only on ``name``. No two are near copies."""
    blobs = generator(*name).integers(20, 236, (8, 8, 3), np.uint8)
    return np.asarray(Image.fromarray(blobs).resize((side, side), Image.Resampling.BICUBIC))


def save(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(*path.parts[-4:]) if pixels is None else pixels).save(path, **options)
    return path


def tree(root, *names):
    for name in names:
        save(root / name)
    return root


def class_folders(root, count=3, classes=("happy", "sad")):
    return tree(root, *(f"{name}/{name}{number}.png" for name in classes for number in range(count)))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def listing(*labelled, unlabelled=(), validation=None, test=None, seed=0, **settings):
    return list_sources(Sources(labelled, unlabelled, validation, test), DataSettings(**settings), seed)


def load(*labelled, side=16, pool_limit=None, **options):
    return listing(*labelled, **options).load(side, pool_limit)


def names(images):
    return [Path(key).name for key in images.keys]


def labels(data, role="labelled"):
    """File name to class name."""
    images = getattr(data, role)
    return {name: data.classes[label] for name, label in zip(names(images), images.labels, strict=True)}


def read(source, **settings):
    """File name to label, as the source itself has it."""
    rows = open_source(source, DataSettings(**settings), labels_needed=True).rows
    assert (rows["stamp"] != 0).all(), "some images were not found"
    return {Path(key).name: label for key, label in rows.select("key", "label").rows()}


def found(data):
    return {finding["kind"]: finding["count"] for finding in data.findings}


def excluded(data):
    return {Path(row.key).name: row.reason for row in data.excluded}
