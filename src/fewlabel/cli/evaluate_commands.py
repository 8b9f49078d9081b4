"""``fewlabel evaluate``."""

from typing import Annotated

import typer

import fewlabel
from fewlabel.cli import options as o


def evaluate(
    model: o.Model,
    labelled: Annotated[str, typer.Argument(metavar="LABELLED", help="Class folders, a table or a data set.")],
    balanced: o.Balanced = False,
    subject: o.Subject = None,
    images: o.ImageFolder = None,
    faces: o.Faces = None,
    device: o.Device = None,
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Score a trained model on labelled images."""
    scored = fewlabel.evaluate(**o.keywords(locals()))
    if as_json:
        o.print_json(scored)
        return
    from fewlabel.reports.summary import score_line

    typer.echo(score_line("Accuracy", scored))
    typer.echo(f"Expected calibration error: {scored['ece']:.3f}.")
