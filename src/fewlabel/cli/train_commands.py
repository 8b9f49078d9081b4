"""``fewlabel train`` and ``fewlabel demo``."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fewlabel
from fewlabel.cli import options as o


def train(
    out: o.RunOut,
    labelled: o.Labelled = None,
    unlabelled: o.Unlabelled = None,
    classes: Annotated[
        str | None, Option(metavar="A,B,C", help="The names of the classes. With these, no label is needed.")
    ] = None,
    validation: o.Validation = None,
    test: o.Test = None,
    labels_per_class: o.LabelsPerClass = None,
    seed: o.Seed = None,
    subject: o.Subject = None,
    images: o.ImageFolder = None,
    faces: o.Faces = None,
    fps: o.Fps = None,
    method: o.Method = None,
    backbone: o.Backbone = None,
    size: o.Size = None,
    tune: o.Tune = None,
    minutes: o.Minutes = None,
    steps: o.Steps = None,
    batch_size: o.BatchSize = None,
    device: o.Device = None,
    preset: o.Preset = None,
    config: o.Config = None,
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Train a classifier from unlabelled images, and a few labels or only the names of the classes."""
    keywords = o.keywords(locals())
    with o.resumable():
        result = fewlabel.train(**keywords)
    if as_json:
        o.print_json(result)


def demo(
    out: o.RunOut = Path("fewlabel-demo"), seed: o.Seed = None, assignments: o.Set = None, as_json: o.Json = False
) -> None:
    """Train on bundled digits with 2 labels a class. Needs no files or network."""
    keywords = o.keywords(locals())
    with o.resumable():
        result = fewlabel.demo(**keywords)
    if as_json:
        o.print_json(result)
