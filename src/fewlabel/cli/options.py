"""The options that several commands share."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fewlabel.errors import FewlabelError

Labelled = Annotated[
    list[str] | None,
    Argument(metavar="LABELLED...", help="Class folders, a table of paths and labels, or a published data set."),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A run folder, a saved model or an exported file.")]
RunOut = Annotated[Path, Option(metavar="RUN", help="A new folder for the run, or that of a run to resume.")]
Unlabelled = Annotated[list[str] | None, Option(metavar="SOURCE", help="Images to learn from. May be repeated.")]
Validation = Annotated[str | None, Option(metavar="SOURCE", help="Labelled images to calibrate and score on.")]
Test = Annotated[str | None, Option(metavar="SOURCE", help="Labelled images to score on, and nothing else.")]
LabelsPerClass = Annotated[int | None, Option(metavar="N", help="Draw N labels a class, and hide the rest.")]
Seed = Annotated[int | None, Option(metavar="S", help="Decides the label draw and all other draws.")]
Subject = Annotated[str | None, Option(metavar="COLUMN|PATTERN", help="Who each image shows, so splits go by person.")]
ImageFolder = Annotated[
    str | None, Option("--images", metavar="DIR", help="The folder that a table's paths start from.")
]
Faces = Annotated[bool | None, Option("--faces", help="Find, align and crop the faces in photographs.")]
Fps = Annotated[float | None, Option(metavar="F", help="Frames a second to take from videos.  [default: 5]")]
Balanced = Annotated[bool, Option("--balanced", help="Treat all classes as equally common, to find more of the rare.")]
Method = Annotated[str | None, Option(metavar="NAME", help="See 'fewlabel methods'; or file.py:Class.")]
Backbone = Annotated[
    str | None, Option(metavar="NAME", help="A timm name, a weights folder, tiny, lenet5, wrn-28-2 or wrn-28-8.")
]
Size = Annotated[int | None, Option(metavar="PIXELS", help="The side of the backbone's input.")]
Tune = Annotated[str | None, Option(metavar="head|last:N|all|scratch", help="How much of the network is trained.")]
Minutes = Annotated[float | None, Option(metavar="M", help="Time for the whole command.  [default: 10]")]
Steps = Annotated[int | None, Option(metavar="N", help="Training steps, in place of a time budget.")]
BatchSize = Annotated[int | None, Option(metavar="B", help="Labelled images in a batch.")]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:N or mps.  [default: the best there is]")]
Preset = Annotated[str | None, Option(metavar="paper", help="Follow the published protocol.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings, such as a run's settings.toml.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting. May be repeated.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def keywords(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A command's parameters as its function's keywords: those that were given, and each ``--set``."""
    given = {key: value for key, value in parameters.items() if value is not None and value != []}
    given.pop("as_json", None)
    for assignment in given.pop("assignments", []):
        key, equals, text = assignment.partition("=")
        key = key.strip().replace("-", "_")
        if not equals:
            raise FewlabelError(f"--set takes KEY=VALUE, such as mirror=false, not '{assignment}'.")
        if parameters.get(key) is not None:
            raise FewlabelError(f"{key} is given twice: by --set and by its own option.")
        try:
            given[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            given[key] = text.strip()
    return given


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


@contextmanager
def resumable() -> Iterator[None]:
    """Say how to go on after Ctrl-C or SIGTERM."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Stopped. Run the same command again to resume.", err=True)
        raise typer.Exit(130) from None
