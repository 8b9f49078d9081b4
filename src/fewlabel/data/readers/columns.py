"""Which row of a table is the header, and which columns hold the path and the label."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fewlabel.data.catalogue import Catalogue
from fewlabel.data.readers.tables import Grid, names_an_image
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.shell import command

_PATH_NAMES = (
    *("path", "filepath", "imagepath", "imgpath", "pth", "file", "filename", "fname", "imagefile", "imagename"),
    *("image", "img", "photo", "picture", "imageid", "id", "name"),
)
LABEL_NAMES = (
    *("label", "labels", "class", "classname", "category", "emotion", "expression", "target", "finelabel"),
    *("labelname", "annotation", "choice", "tag", "y"),
)
SPLIT_NAMES = ("split", "usage", "set", "subset", "partition")
_NEVER_LABELS = (
    *("suggested", "source", "confidence", "round", "problem", "sampled", "subject", "role", "reason"),
    *("user", "userid", "rater", "annotator", "worker", "subjectid", "person", "participant", "date", "timestamp"),
    *("id", "index", "unnamed0", "note", "notes", "comment", "comments", *SPLIT_NAMES),
    *("annotationid", "createdat", "updatedat", "leadtime", "agreement"),  # Label Studio's
)
_FLAG = re.compile(r"(?i)(1(?:\.0*)?(?:e\+0+)?|true)|0(?:\.0*)?(?:e\+0+)?|false|")
_TOP = 200  # rows that are looked at to tell the columns apart


def bare(name: str) -> str:
    """``File Name``, ``file_name`` and ``filename`` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


def as_flag(cell: str) -> bool | None:
    """A cell of a one-hot table, which has a column for each class. None if it is no such cell."""
    match = _FLAG.fullmatch(cell.strip())
    return bool(match[1]) if match else None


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

    def describe_row(self, place: int) -> str:
        image = next(filter(names_an_image, self.rows[place]), self.rows[place][0])
        return f"row {self.numbers[place]} ({image.strip()})"

    @property
    def is_ours(self) -> bool:
        """Whether fewlabel wrote it. Other tables have a column ``source`` too, but not with these words."""
        makers = [{cell.strip().lower() for cell in self.cells(column)} for column in self.named("source")]
        return bool(self.named("label") and makers) and makers[0] <= {"given", "asked", "model", ""}

    def doubt(self, what: str, columns: list[int], setting: str, advice: str = "") -> FewlabelError:
        columns = columns or list(range(len(self.header)))
        listed = ", ".join(f"'{self.title(column)}' ({self.rows[0][column][:30]!r})" for column in columns[:20])
        return FewlabelError(
            f"Cannot tell which column of {self.path} holds the {what}. It could be: {listed}. "
            f"Choose with --set {setting}=NAME, or give the column's number.{advice}"
        )


def find_header(path: Path, numbered: dict[int, list[str]], settings: DataSettings) -> Table:
    """Drop any title rows. The header is the row above the first that names an image."""
    known = {*_PATH_NAMES, *LABEL_NAMES, bare(settings.path_column or "path")}
    grid = list(numbered.values())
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
    return Table(path, header, grid, list(numbered)).only(body)


def path_column(table: Table, settings: DataSettings) -> int:
    if settings.path_column is not None and (chosen := table.find(settings.path_column)) is not None:
        return chosen
    top = table.rows[:_TOP]
    counts = [sum(names_an_image(row[column]) for row in top) for column in range(len(table.header))]
    likely = [column for column, count in enumerate(counts) if count > max(counts) / 2]
    if len(likely) == 1:  # so the setting is for another table
        return likely[0]
    if settings.path_column is not None and not table.is_ours and len(likely or table.named(*_PATH_NAMES)) > 1:
        raise _no_column(table, settings.path_column)
    for name in ("path",) if likely else _PATH_NAMES:
        if len(named := table.named(name)) == 1:
            return named[0]
    raise table.doubt("image's path", likely, "path_column")


def label_columns(table: Table, settings: DataSettings, taken: set[int | None]) -> list[int]:
    """The column of labels, or those of a one-hot table. ``taken`` are known to hold something else."""
    # Y is a class where the classes are letters.
    named = [column for column in table.named(*LABEL_NAMES) if bare(table.header[column]) not in ("y", "tag")]
    if settings.label_column is not None and table.find(settings.label_column) is None:
        chosen = [table.find(name) for name in settings.label_column.split(",")]
        if None not in chosen:
            return [column for column in range(len(table.header)) if column in chosen]
    elif settings.label_column is None and not named and (flags := _one_hot(table, taken)):
        if others := [column for column in _varied(table, _candidates(table, taken)) if column not in flags]:
            choice = command("--set", f"label_column={','.join(map(table.title, flags))}")
            raise table.doubt("label", others + flags, "label_column", f" If each class has a column, add {choice}")
        return flags
    return [] if (column := label_column(table, settings, taken)) is None else [column]


def label_column(table: Table, settings: DataSettings, taken: set[int | None]) -> int | None:
    """None if the table only lists images."""
    if settings.label_column is not None and (chosen := table.find(settings.label_column)) is not None:
        return chosen
    if table.is_ours:
        return table.named("label")[0]
    named = [column for column in table.named(*LABEL_NAMES) if column not in taken]
    others = _candidates(table, taken)
    if settings.label_column is not None and len(others) > 1:  # with just one, the setting is for another table
        raise _no_column(table, settings.label_column)
    likely = named or _varied(table, others) or others
    if len(likely) > 1:
        raise table.doubt("label", likely, "label_column")
    return likely[0] if likely else None


def _one_hot(table: Table, taken: set[int | None]) -> list[int]:
    """The named columns of noughts and ones, if there are several. A few slips are left to be refused by row."""
    no_classes = {"", *_NEVER_LABELS} - {"person", "worker", "date"}
    flags = []
    for column, name in enumerate(table.header):
        if column not in taken and bare(name) not in no_classes:
            counts = Counter(filter(str.strip, table.cells(column)))
            if sum(count for cell, count in counts.items() if as_flag(cell) is None) <= counts.total() / 5:
                flags.append(column)
    return flags if sum(_may_label(table, column) for column in flags) > 1 else []


def _candidates(table: Table, taken: set[int | None]) -> list[int]:
    our_tasks = ("root", "choices", "image", "preview") if table.named("sampled") else ()
    taken = taken | set(table.named(*_NEVER_LABELS, *our_tasks))
    return [column for column in range(len(table.header)) if column not in taken and _may_label(table, column)]


def _varied(table: Table, columns: list[int]) -> list[int]:
    return [
        column for column in columns if any(row[column].strip() != table.rows[0][column].strip() for row in table.rows)
    ]


def _may_label(table: Table, column: int) -> bool:
    """Not an empty column, nor one of row numbers or other values that never repeat."""
    values = [cell for cell in table.cells(column) if cell.strip()]
    numbering = values in ([str(number + start) for number in range(len(table.rows))] for start in (0, 1))
    return bool(values) and not (len(set(values)) == len(values) and (len(values) > 50 or (numbering and not column)))


def refuse_unknown_columns(opened: Sequence[Catalogue], settings: DataSettings) -> None:
    """A column's name may be meant for just one of several tables, but one that fits none is a slip of the pen."""
    tables = [Table(path, facts.header, []) for found in opened for path, facts in found.tables.items()]
    if not tables or any(found.packs and not found.tables for found in opened):  # Parquet images have columns too
        return
    for choice in filter(None, (settings.path_column, settings.label_column)):
        if all(table.find(choice) is None and None in map(table.find, choice.split(",")) for table in tables):
            raise _no_column(tables[0], choice)


def _no_column(table: Table, choice: str) -> FewlabelError:
    titles = ", ".join(table.title(column) for column in range(min(30, len(table.header))))
    return FewlabelError(f"{table.path} has no column '{choice}'. It has: {titles}.")
