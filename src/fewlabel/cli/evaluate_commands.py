"""``fewlabel evaluate``."""

from pathlib import Path
from typing import Annotated

import typer

import fewlabel
from fewlabel.cli import options as o


def evaluate(
    model: o.Model,
    labelled: Annotated[str, typer.Argument(metavar="LABELLED", help="Class folders, a table or a data set.")],
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN|PATTERN", help="Score each group, and say which gaps exceed noise.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a report.")] = None,
    balanced: o.Balanced = False,
    subject: o.Subject = None,
    images: o.ImageFolder = None,
    faces: o.Faces = None,
    fps: o.Fps = None,
    device: o.Device = None,
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Score a trained model on labelled images."""
    scored = fewlabel.evaluate(**o.keywords(locals()))
    if as_json:
        o.print_json(scored)
        return
    from fewlabel.reports.evaluation import evaluation_lines

    typer.echo("\n".join(evaluation_lines(scored)))
