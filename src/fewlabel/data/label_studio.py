"""A Label Studio JSON export, as the table that it amounts to."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fewlabel.data.tables import Grid, as_text, json_records
from fewlabel.errors import FewlabelError


def read_export(path: Path) -> tuple[Grid, list[int]] | None:
    """Rows of path, label, source and sampled under a header, and the task of each. None if it is no such export."""
    if path.suffix.lower() != ".json":
        return None
    tasks = json_records(path)
    if not tasks or not all(isinstance(task.get("data"), dict) for task in tasks):
        return None
    grid = [["path", "label", "source", "sampled"]]
    numbers = [0]
    try:
        for number, task in enumerate(tasks, 1):
            data = task["data"]
            marks = [as_text(data.get("source")), as_text(data.get("sampled"))]
            grid += [[_image(data, path.parent), answer, *marks] for answer in _answers(task) or [""]]
            numbers += [number] * (len(grid) - len(numbers))
    except (AttributeError, KeyError, TypeError) as error:
        raise FewlabelError(f"{path} is not a Label Studio export of image choices: {error!r}") from error
    return grid, numbers


def _answers(task: dict[str, Any]) -> list[str]:
    """A vote for each choice that a person made. Pre-filled guesses lie under "predictions", and never count."""
    answered = [note for note in task.get("annotations") or [] if not note.get("was_cancelled")]
    results = [result for note in answered for result in note.get("result") or []]
    return [as_text(choice) for result in results for choice in result["value"].get("choices", [])]


def _image(data: dict[str, Any], folder: Path) -> str:
    """An export is often downloaded to another folder, so our tasks carry the ``root`` that their paths start at."""
    if "path" not in data:
        return unquote(data["image"].rpartition("?d=")[2])
    rooted = Path(data.get("root") or folder) / data["path"]
    is_there = rooted.exists() or Path(str(rooted).rpartition("#")[0] or rooted).exists()
    return str(rooted) if is_there else data["path"]
