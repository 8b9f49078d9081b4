"""Reading the images of a finished run again."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fewlabel.data.listing import Listing
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runs.request import SOURCE_KEYS, Request, make_request, read_config

PASS_AGAIN = "Images that the run got from Python must be passed again, as labelled= and unlabelled=."

# Never the method: it may name a file of code, and the run may be a stranger's.
_INHERITED = {*SOURCE_KEYS, *DataSettings.model_fields, "seed", "mirror", "side"}


def saved_settings(run: Path) -> dict[str, Any]:
    if not (file := run / "settings.toml").is_file():
        raise FewlabelError(f"This command needs the images of a run, and {run} is no run folder.")
    return read_config(file)


def reopen(run: Path, classes: Sequence[str], options: Mapping[str, Any]) -> tuple[Request, Listing]:
    """A request for the run's sources, read and drawn as they were then. ``options`` that are not None beat those."""
    file = run / "settings.toml"
    values = {key: value for key, value in saved_settings(run).items() if key in _INHERITED}
    values.setdefault("pixel_range", "type")  # as for a model that names none
    values |= {key: value for key, value in options.items() if value is not None}
    values["add_classes"] = list(classes)
    if "labelled" not in values and not (values.get("classes") and "unlabelled" in values):
        raise FewlabelError(f"{file} names no labelled images. {PASS_AGAIN}")
    request = make_request(values)
    try:
        listing = request.listing()
    except FewlabelError as error:
        raise FewlabelError(f"{error} If the run's images have moved, correct their paths in {file}.") from error
    if listing.classes != list(classes):
        raise FewlabelError(f"The classes of the labelled images have changed since {run} was trained.")
    return request, listing
