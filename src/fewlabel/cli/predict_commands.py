"""``fewlabel predict`` and ``export``."""

from pathlib import Path
from typing import Annotated

import typer

import fewlabel
from fewlabel.cli import options as o


def predict(
    model: o.Model,
    images: Annotated[str, typer.Argument(metavar="IMAGES", help="An image, a folder at any depth, or a table.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table to write.")] = Path("predictions.csv"),
    balanced: o.Balanced = False,
    image_folder: o.ImageFolder = None,
    faces: o.Faces = None,
    device: o.Device = None,
    assignments: o.Set = None,
) -> None:
    """Classify images with a trained model."""
    fewlabel.predict(**o.keywords(locals()))


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or without --small a saved model.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")] = Path("model.onnx"),
    small: Annotated[bool, typer.Option("--small", help="First distil the run into a compact network.")] = False,
    balanced: o.Balanced = False,
    unlabelled: o.Unlabelled = None,
    minutes: o.Minutes = None,
    steps: o.Steps = None,
    device: o.Device = None,
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Write a model as one ONNX file, with its preprocessing and class names."""
    figures = fewlabel.export(**o.keywords(locals()))
    if as_json:
        o.print_json(figures)
