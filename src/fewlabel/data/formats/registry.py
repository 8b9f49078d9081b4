"""The label formats. A new labelling tool is a file in this folder, and an entry in ``FORMATS``."""

from pathlib import Path

from fewlabel.data.formats.base import LabelFormat
from fewlabel.data.formats.label_studio import LabelStudio
from fewlabel.data.formats.spreadsheet import Spreadsheet
from fewlabel.data.readers.columns import Table
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

FORMATS: list[LabelFormat] = [Spreadsheet(), LabelStudio()]
"""A later one is tried first."""


def label_endings() -> tuple[str, ...]:
    """Likeliest first."""
    return tuple(dict.fromkeys(ending for form in FORMATS for ending in form.endings))


def read_labels_file(path: Path, settings: DataSettings) -> tuple[LabelFormat, Table]:
    """A file that no tool claims is read as a table."""
    plain, *tools = FORMATS
    claimed = [form for form in reversed(tools) if path.name.lower().endswith(form.endings)]
    return next((form, table) for form in (*claimed, plain) if (table := form.read(path, settings)) is not None)


def format_to_write(path: Path) -> LabelFormat:
    for form in reversed(FORMATS):
        if path.name.lower().endswith(form.endings[0]):
            return form
    choices = ", or in ".join(f"{form.endings[0]} for {form.writes}" for form in FORMATS)
    raise FewlabelError(f"--out {path} must end in {choices}.")
