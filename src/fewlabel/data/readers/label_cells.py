"""What the cells in a table's label columns mean."""

import ast
import re
from contextlib import suppress

from fewlabel.data.findings import NO_ACTION, Ledger
from fewlabel.data.labels.names import UNLABELLED, edits, folded
from fewlabel.data.readers.columns import Table, as_flag
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.shell import command

_LIST = re.compile(r"""(\{["']choices["']: *)?\[["'\]]""")
_MAYBE_MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-")
_WHOLE_NUMBER = re.compile(r"[+\N{MINUS SIGN}-]?\d{1,9}(\.0)?")


def read_labels(
    table: Table, columns: list[int], settings: DataSettings, ledger: Ledger
) -> tuple[Table, list[str | None]]:
    """The table with a row for each vote, and the label of each row. Several ``columns`` are one for each class."""
    cells = table.cells(columns[0]) if len(columns) == 1 else _marked_classes(table, columns)
    votes = {cell: _votes(cell.strip()) for cell in set(cells)}
    if any(len(several) > 1 for several in votes.values()):
        table = table.only([place for place, cell in enumerate(cells) for _ in votes[cell]])
    labels = [vote for cell in cells for vote in votes[cell]]
    blanks = {label for label in set(labels) if folded(label) in ("", *UNLABELLED)}
    if not table.is_ours:  # whose labels are classes already
        blanks |= _markers(labels, set(labels) - blanks, settings, ledger)
    return table, [None if label in blanks else label for label in labels]


def _votes(cell: str) -> list[str]:
    """Labelling tools write an answer as a list, or as ``{"choices": [...]}``, where it may have several choices."""
    if _LIST.match(cell):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = ast.literal_eval(cell)
            return [str(choice).strip() for choice in (value["choices"] if cell[0] == "{" else value)] or [""]
    return [cell]


def _marked_classes(table: Table, columns: list[int]) -> list[str]:
    marked: list[list[str]] = [[] for _ in table.rows]
    for column in columns:
        cells = table.cells(column)
        flags = {cell: as_flag(cell) for cell in set(cells)}
        for place, cell in enumerate(cells):
            if flags[cell]:
                marked[place].append(table.title(column))
            elif flags[cell] is None:
                raise FewlabelError(
                    f"{table.path} is one-hot, but {table.describe_row(place)} has {cell[:30]!r} under "
                    f"'{table.title(column)}'. Write 0 or 1, or name one column of labels with --set label_column=NAME."
                )
    if several := [place for place, classes in enumerate(marked) if len(classes) > 1]:
        listed = "; ".join(f"{table.describe_row(place)} has {' and '.join(marked[place])}" for place in several[:5])
        raise FewlabelError(
            f"An image can have only one class, but in {table.path}, {listed} ({len(several):,} of {len(marked):,} "
            "rows have several). Leave one mark in each row. Or, to learn one column as a yes-or-no question, add "
            f"{command('--set', f'label_column={marked[several[0]][0]}')}"
        )
    return [classes[0] if classes else "" for classes in marked]


def _markers(labels: list[str], words: set[str], settings: DataSettings, ledger: Ledger) -> set[str]:
    """The words that stand for no label. Where one can be read both ways, a finding says which was taken."""
    edited = {folded(name) for name in edits(settings)}  # to rename a word is to say that it is a class
    numbers = {word: float(word.replace("\N{MINUS SIGN}", "-")) for word in words if _WHOLE_NUMBER.fullmatch(word)}
    markers = {word for word, number in numbers.items() if number == -1 and word not in edited}
    doubtful = {word for word in words if folded(word) in _MAYBE_MISSING and folded(word) not in edited}
    if len(numbers) == len(words) > len(markers) > 0:
        if min(numbers.values()) < -1:  # a scale
            markers = set()
        elif max(numbers.values()) <= 1:
            markers, doubtful = set(), markers
        for word in sorted(markers):
            rename = command("--set", f"rename_classes={{'{word}'='negative'}}")
            message = f"The label {word}, in {{n}} row{{|s}}, is read as no label. If it is a class, name it: {rename}"
            ledger.note("unlabelled_marker", labels.count(word), message, NO_ACTION)
    for word in sorted(doubtful):
        message = f"The label '{word}', in {{n}} row{{|s}}, is read as a class. If it means no label, empty the cells."
        ledger.note("doubtful_class", labels.count(word), message, NO_ACTION)
    return markers
