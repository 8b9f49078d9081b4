"""``fewlabel grow``, ``fewlabel suggest`` and ``fewlabel spot-check``."""

import inspect
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fewlabel
from fewlabel.cli import options as o
from fewlabel.cli import train_commands
from fewlabel.errors import FewlabelError

Run = Annotated[Path, Argument(metavar="RUN", help="The folder of a finished run.")]
Precision = Annotated[
    float | None, Option(metavar="P", help="The share of added labels that must be right.  [default: 0.95]")
]
_OUT_HELP = "A table (.csv), or Label Studio tasks (.json)."


def grow(**parameters: Any) -> None:
    """Train a model, and add the labels that your answers vouch for."""
    keywords = o.keywords(parameters)
    with o.resumable():
        result = fewlabel.grow(**keywords)
    if parameters["as_json"]:
        o.print_json(result)


def _options_of_train_and_precision() -> inspect.Signature:
    parameters = list(inspect.signature(train_commands.train).parameters.values())
    parameters.insert(3, parameters[2].replace(name="precision", annotation=Precision))
    return inspect.Signature(parameters)


grow.__signature__ = _options_of_train_and_precision()  # type: ignore[attr-defined]


def suggest(
    run: Run,
    further: Annotated[list[str] | None, Argument(metavar="NAME", hidden=True)] = None,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME...", help="Find the likeliest images of these classes.")
    ] = None,
    count: Annotated[int, Option(metavar="N", help="How many images.")] = 100,
    out: Annotated[Path | None, Option(metavar="FILE", help=f"{_OUT_HELP}  [default: RUN/suggestions.csv]")] = None,
    random: Annotated[bool, Option("--random", help="A random sample, whose answers can vouch for the pool.")] = False,
    minutes: Annotated[float, Option(metavar="M", help="Time to read images that are not cached yet.")] = 3,
    device: o.Device = None,
) -> None:
    """Choose the unlabelled images that are most worth labelling next."""
    if further and not classes:
        raise FewlabelError(f"suggest takes one run. If '{further[0]}' is a class, put --class before it.")
    names, sheet = [*(classes or ()), *(further or ())], out or run / "suggestions.csv"
    fewlabel.suggest(run, count, out=sheet, classes=names, random=random, minutes=minutes, device=device or "auto")


def spot_check(
    run: Run,
    count: Annotated[int | None, Option(metavar="N", help="Draw this many random questions.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help=_OUT_HELP)] = None,
    answers: Annotated[Path | None, Option(metavar="FILE", help="Answered questions, or their export.")] = None,
    as_json: o.Json = False,
) -> None:
    """Check the guesses of grow at random: answers add labels, or withdraw them."""
    if count is not None and out is None:
        raise FewlabelError("--count needs --out, the file to write the sample to.")
    checked = fewlabel.spot_check(run, count=count, out=out, answers=answers)
    if as_json:
        o.print_json(checked)
