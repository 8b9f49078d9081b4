"""``fewlabel predict`` and ``export``."""

from pathlib import Path
from typing import Annotated

import typer

import fewlabel
from fewlabel.cli import options as o


def predict(
    model: o.Model,
    images: Annotated[
        list[str],
        typer.Argument(metavar="IMAGES...", help="Images or videos, or one folder at any depth, or one table."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table to write.")] = Path("predictions.csv"),
    balanced: o.Balanced = False,
    image_folder: o.ImageFolder = None,
    faces: o.Faces = None,
    fps: o.Fps = None,
    smooth: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Average each track's probabilities over this long.")
    ] = None,
    timeline: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page with a timeline for each track.")
    ] = None,
    device: o.Device = None,
    assignments: o.Set = None,
) -> None:
    """Classify images or videos with a trained model."""
    keywords = o.keywords(locals())
    if len(images) > 1 and (folder := next((name for name in images if Path(name).is_dir()), None)):
        raise fewlabel.FewlabelError(f"Name either several files or one folder. {folder} is a folder.")
    keywords["images"] = images if len(images) > 1 else images[0]
    fewlabel.predict(**keywords)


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
