"""``fewlabel check`` and ``fewlabel methods``."""

from typing import Annotated

import typer

import fewlabel
from fewlabel.cli import options as o


def check(
    labelled: o.Labelled,
    unlabelled: o.Unlabelled = None,
    validation: o.Validation = None,
    test: o.Test = None,
    subject: o.Subject = None,
    images: o.ImageFolder = None,
    faces: o.Faces = None,
    fps: o.Fps = None,
    out: Annotated[str | None, typer.Option(metavar="FILE.csv", help="List the images that are left out.")] = None,
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Look for what would spoil a result: copies, leaks, blank images and more."""
    result = fewlabel.check(**o.keywords(locals()))
    if as_json:
        o.print_json(result)
        return
    from fewlabel.runtime.progress import finding_line

    typer.echo("Images: " + ", ".join(f"{count:,} {role}" for role, count in result["counts"].items() if count) + ".")
    typer.echo("Classes: " + ", ".join(f"{name} ({count:,})" for name, count in result["class_counts"].items()) + ".")
    for table, folder in result["image_folders"].items():
        typer.echo(f"The images of {table} are in {folder}")
    typer.echo("\n".join(f"- {finding_line(finding)}" for finding in result["findings"]) or "Nothing is amiss.")
    if result["excluded"]:
        typer.echo(f"{out or 'Adding --out excluded.csv'} lists each image that is left out, and why.")


def methods(as_json: o.Json = False) -> None:
    """List the training methods and their settings."""
    listed = fewlabel.methods()
    if as_json:
        o.print_json(listed)
        return
    for method in listed:
        settings = " ".join(f"{key}={str(field['default']).lower()}" for key, field in method["settings"].items())
        typer.echo(f"{method['name']}: {method['summary']}\n    {settings}")
