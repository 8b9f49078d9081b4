"""Which row of a table is the header, and which columns hold the path and the label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fewlabel.data.scanning import IMAGE_ENDINGS
from fewlabel.data.settings import DataSettings
from fewlabel.data.tables import Grid
from fewlabel.errors import FewlabelError

_PATH_NAMES = (
    *("path", "filepath", "imagepath", "imgpath", "pth", "file", "filename", "fname", "imagefile", "imagename"),
    *("image", "img", "photo", "picture", "imageid", "id", "name"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "classname", "category", "emotion", "expression", "target", "finelabel"),
    *("labelname", "annotation", "tag", "y"),
)
SPLIT_NAMES = ("split", "usage", "set", "subset", "partition")
_NEVER_LABELS = (
    *("suggested", "source", "confidence", "round", "problem", "sampled", "subject", "role", "reason"),
    *("user", "userid", "rater", "annotator", "worker", "subjectid", "person", "participant", "date", "timestamp"),
    *("id", "index", "unnamed0", "note", "notes", "comment", "comments", *SPLIT_NAMES),
)
_TOP = 200  # rows that are looked at to tell the columns apart


def bare(name: str) -> str:
    """``File Name``, ``file_name`` and ``filename`` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def names_an_image(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_ENDINGS) or bool(re.search(r"\S#\d+$", cell))


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    """Empty strings if the table has no header."""
    rows: Grid
    numbers: Sequence[int] = ()
    """Of each row, as a person sees it."""

    def only(self, places: Sequence[int]) -> "Table":
        return Table(self.path, self.header, [self.rows[at] for at in places], [self.numbers[at] for at in places])

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def named(self, *names: str) -> list[int]:
        return [column for column, name in enumerate(self.header) if bare(name) in names]

    def find(self, choice: str) -> int | None:
        """The column that the user means by a name or by a number from 1."""
        if matches := [column for column, name in enumerate(self.header) if name and bare(name) == bare(choice)]:
            return matches[0]
        return int(choice) - 1 if choice.isdecimal() and 0 < int(choice) <= len(self.header) else None

    def title(self, column: int) -> str:
        return self.header[column].strip() or str(column + 1)

    def doubt(self, what: str, columns: list[int], setting: str) -> FewlabelError:
        columns = columns or list(range(len(self.header)))
        listed = ", ".join(f"'{self.title(column)}' ({self.rows[0][column][:30]!r})" for column in columns[:20])
        return FewlabelError(
            f"Cannot tell which column of {self.path} holds the {what}. It could be: {listed}. "
            f"Choose with --set {setting}=NAME, or give the column's number."
        )


def find_header(path: Path, grid: Grid, numbers: Sequence[int], settings: DataSettings) -> Table:
    """Drop any title rows. The header is the row above the first that names an image."""
    known = {*_PATH_NAMES, *LABEL_NAMES, bare(settings.path_column or "path")}
    top = grid[:_TOP]
    first = next((number for number, row in enumerate(top) if any(map(names_an_image, row))), None)
    widths = [sum(bool(cell.strip()) for cell in row) for row in top]
    titled = [n for n, row in enumerate(top[: first if first is not None else 20]) if known & set(map(bare, row))]
    if titled:
        at = max(titled, key=lambda number: (len(known & set(map(bare, top[number]))), widths[number]))
    elif first and widths[first - 1] >= min(2, widths[first]):
        at = first - 1
    else:
        at = None
    header = [""] * len(grid[0]) if at is None and grid else grid[at or 0] if grid else []
    body = [place for place in range((first or 0) if at is None else at + 1, len(grid)) if grid[place] != header]
    if not body:
        raise FewlabelError(f"The table {path} has no rows.")
    return Table(path, header, grid, numbers).only(body)


def path_column(table: Table, settings: DataSettings) -> int:
    if settings.path_column is not None and (chosen := table.find(settings.path_column)) is not None:
        return chosen
    top = table.rows[:_TOP]
    counts = [sum(names_an_image(row[column]) for row in top) for column in range(len(table.header))]
    likely = [column for column, count in enumerate(counts) if count > max(counts) / 2]
    if len(likely) == 1:
        return likely[0]
    for name in ("path",) if likely else _PATH_NAMES:
        if len(named := table.named(name)) == 1:
            return named[0]
    raise table.doubt("image's path", likely, "path_column")


def label_column(table: Table, settings: DataSettings, taken: set[int | None]) -> int | None:
    """None if the table only lists images. ``taken`` are the columns known to hold something else."""
    if settings.label_column is not None and (chosen := table.find(settings.label_column)) is not None:
        return chosen
    named = [column for column in table.named(*LABEL_NAMES) if column not in taken]
    if ours := table.named("label") if table.named("source") else []:
        return ours[0]
    taken = taken | set(table.named(*_NEVER_LABELS))
    others = [column for column in range(len(table.header)) if column not in taken and _may_label(table, column)]
    if settings.label_column is not None and len(others) > 1:  # with just one, the setting is for another table
        raise FewlabelError(f"{table.path} has no column '{settings.label_column}'. It has: {_titles(table)}.")
    likely = named or others
    if len(likely) > 1:
        raise table.doubt("label", likely, "label_column")
    return likely[0] if likely else None


def _may_label(table: Table, column: int) -> bool:
    """Not an empty column, nor one of row numbers or other values that never repeat."""
    values = [cell for cell in table.cells(column) if cell.strip()]
    numbering = values in ([str(number + start) for number in range(len(table.rows))] for start in (0, 1))
    return bool(values) and not (len(set(values)) == len(values) and (len(values) > 50 or (numbering and not column)))


def _titles(table: Table) -> str:
    return ", ".join(table.title(column) for column in range(min(30, len(table.header))))
