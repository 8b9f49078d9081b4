"""A table of paths and labels, which a person fills in with a spreadsheet program."""

from collections.abc import Iterable
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from fewlabel.data.formats.base import LabelFormat, Questions
from fewlabel.data.pixels.pictures import save_picture
from fewlabel.data.readers.columns import Table, find_header
from fewlabel.data.readers.tables import TABLE_ENDINGS, read_numbered, write_table
from fewlabel.data.settings import DataSettings
from fewlabel.runtime.files import MARKER, guarded, write_text


class Spreadsheet(LabelFormat):
    title = writes = "a table"
    endings = TABLE_ENDINGS

    def read(self, path: Path, settings: DataSettings) -> Table:
        return find_header(path, read_numbered(path), settings)

    def write(self, questions: Questions, path: Path, inputs: Iterable[Path]) -> list[Path]:
        with guarded(path, inputs):
            write_table(path, questions.columns() | _saved_previews(questions, path))
        return [path]


def _saved_previews(questions: Questions, path: Path) -> dict[str, list[str | None]]:
    """A column of pictures beside the table, since a person cannot open "source#index"."""
    if not questions.previews:
        return {}
    folder = f"{path.stem}_previews"
    shown = {key: pixels for key, pixels in questions.previews.items() if pixels is not None}
    names = {key: f"{folder}/{xxh3_64_hexdigest(pixels.tobytes())}.png" for key, pixels in shown.items()}
    write_text(path.parent / folder / MARKER, "")
    for key, name in names.items():
        if not (path.parent / name).exists():
            save_picture(path.parent / name, shown[key])
    return {"preview": [names.get(key) for key in questions.keys]}
