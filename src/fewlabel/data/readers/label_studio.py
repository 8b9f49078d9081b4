"""Label Studio's exports: its full JSON as the table that it amounts to, and the ways in which it names images."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fewlabel.data.readers.columns import Table
from fewlabel.data.readers.tables import as_text, json_records, names_an_image
from fewlabel.errors import FewlabelError

_OUR_FIELDS = ("path", "root", "source", "sampled")
_UPLOADED = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")


def read_export(path: Path) -> Table | None:
    """A row for each annotation, and a column for each question. None if ``path`` is no such export."""
    if path.suffix.lower() != ".json":
        return None
    tasks = json_records(path)
    if not tasks or not all(isinstance(task.get("data"), dict) for task in tasks):
        return None
    try:
        notes = [(number, answers) for number, task in enumerate(tasks, 1) for answers in list(_answers(task)) or [{}]]
    except (AttributeError, KeyError, TypeError) as error:
        raise FewlabelError(f"{path} is not a Label Studio export of image choices: {error!r}") from error
    data = [{key: as_text(value) for key, value in task["data"].items()} for task in tasks]
    fields = [key for key in _OUR_FIELDS if any(key in cells for cells in data)]
    if "path" not in fields:
        fields += dict.fromkeys(key for cells in data for key in cells if key == "image" or names_an_image(cells[key]))
    if not fields:
        raise FewlabelError(f"The tasks in {path} name no image files.")
    questions = list(dict.fromkeys(question for _, answers in notes for question in answers))
    rows = [
        [*(data[number - 1].get(key, "") for key in fields), *(str(answers.get(name, "")) for name in questions)]
        for number, answers in notes
    ]
    return Table(path, fields + questions, rows, [number for number, _ in notes])


def _answers(task: dict[str, Any]) -> Iterator[dict[str, list[str]]]:
    """Each person's choices, by question. Pre-filled guesses lie under "predictions", and never count."""
    for note in task.get("annotations") or []:
        if not note.get("was_cancelled"):
            answers: dict[str, list[str]] = {}
            for result in note.get("result") or []:
                for choice in result["value"].get("choices", []):
                    answers.setdefault(result.get("from_name", "label"), []).append(as_text(choice))
            yield answers


def paths_in(table: Table, column: int) -> list[str]:
    """A column's cells, with addresses as paths.

    An export is often downloaded to another folder, so our tasks carry the ``root`` that their paths start at.
    """
    cells = table.cells(column)
    if table.title(column) == "path" and (roots := table.named("root")):
        return list(map(_rooted, table.cells(roots[0]), cells))
    addresses = "/data/local-files/", "/data/upload/", "http://", "https://"
    return [unquote(cell.rpartition("?d=")[2]) if cell.startswith(addresses) else cell for cell in cells]


def _rooted(root: str, path: str) -> str:
    whole = str(Path(root) / path)
    is_there = any(map(os.path.exists, (whole, whole.rpartition("#")[0])))
    return whole if root and is_there else path


def uploaded_name(path: str) -> str | None:
    """The name of an uploaded file, without the random prefix that the server gave it."""
    match = _UPLOADED.search(path)
    return match[1] if match else None


def as_uploaded(name: str) -> str:
    """What an upload leaves of a file's name: ``cat (1).jpg`` becomes ``cat_1.jpg``."""
    return re.sub(r"[^\w.-]+", "", name.strip().replace(" ", "_"))
