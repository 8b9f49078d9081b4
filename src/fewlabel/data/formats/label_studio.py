"""Label Studio: tasks to import, its full JSON export as a table, and the ways in which it names images."""

import base64
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from PIL import Image

from fewlabel.data.catalogue import fetch
from fewlabel.data.formats.base import LabelFormat, Questions
from fewlabel.data.labels.answers import OTHER, UNCLEAR
from fewlabel.data.pixels.pictures import to_pixels
from fewlabel.data.readers.columns import Table
from fewlabel.data.readers.tables import RelativePaths, as_text, json_records, names_an_image
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import guarded, write_text

SETUP = """<View>
  <Image name="image" value="$image" width="400px"/>
  <Choices name="label" toName="image" value="$choices" showInline="true"/>
</View>
"""

_SHOWN_SIDE = 512
_UPLOAD_BYTES = 200 << 20  # Label Studio refuses an upload above 250 MiB
_OUR_FIELDS = ("path", "root", "source", "sampled")
_UPLOADED = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")


class LabelStudio(LabelFormat):
    title, writes, endings = "a Label Studio export", "Label Studio tasks", (".json",)

    def read(self, path: Path, settings: DataSettings) -> Table | None:
        """A row for each annotation, and a column for each question."""
        tasks = json_records(path)
        if not tasks or not all(isinstance(task.get("data"), dict) for task in tasks):
            return None
        try:
            notes = [
                (number, answers) for number, task in enumerate(tasks, 1) for answers in list(_answers(task)) or [{}]
            ]
        except (AttributeError, KeyError, TypeError) as error:
            raise FewlabelError(f"{path} is not a Label Studio export of image choices: {error!r}") from error
        data = [{key: as_text(value) for key, value in task["data"].items()} for task in tasks]
        fields = [key for key in _OUR_FIELDS if any(key in cells for cells in data)]
        if "path" not in fields:
            fields += dict.fromkeys(
                key for cells in data for key in cells if key == "image" or names_an_image(cells[key])
            )
        if not fields:
            raise FewlabelError(f"The tasks in {path} name no image files.")
        questions = list(dict.fromkeys(question for _, answers in notes for question in answers))
        rows = [
            [*(data[number - 1].get(key, "") for key in fields), *(str(answers.get(name, "")) for name in questions)]
            for number, answers in notes
        ]
        return Table(path, fields + questions, rows, [number for number, _ in notes])

    def write(self, questions: Questions, path: Path, inputs: Iterable[Path]) -> list[Path]:
        """Several files, where the tasks are too many for one upload."""
        files: list[Path] = []
        for tasks in _uploads(_tasks(questions, path.resolve().parent)):
            files.append(path.with_stem(f"{path.stem}-{len(files) + 1}") if files else path)
            with guarded(files[-1], inputs):
                write_text(files[-1], "[" + ",\n".join(tasks) + "]\n")
        return files

    def instructions(self) -> str:
        return f"Import it into Label Studio with this setup:\n{SETUP}Export the answers as JSON."

    def answers_file(self, questions: Path) -> Path:
        return Path("EXPORT.json")

    def paths(self, table: Table, column: int, cells: list[str]) -> list[str]:
        """An export is often downloaded to another folder, so our tasks carry the ``root`` of their paths."""
        if table.title(column) == "path" and (roots := table.named("root")):
            return list(map(_rooted, table.cells(roots[0]), cells))
        addresses = "/data/local-files/", "/data/upload/", "http://", "https://"
        return [unquote(cell.rpartition("?d=")[2]) if cell.startswith(addresses) else cell for cell in cells]

    def upload_key(self, path: str) -> str | None:
        """Without the random prefix that the server gave it."""
        match = _UPLOADED.search(path)
        return match[1] if match else None

    def file_key(self, name: str) -> str:
        """``cat (1).jpg`` becomes ``cat_1.jpg``."""
        return re.sub(r"[^\w.-]+", "", name.strip().replace(" ", "_"))


def _answers(task: dict[str, Any]) -> Iterator[dict[str, list[str]]]:
    """Each person's choices, by question. Pre-filled guesses lie under "predictions", and never count."""
    for note in task.get("annotations") or []:
        if not note.get("was_cancelled"):
            answers: dict[str, list[str]] = {}
            for result in note.get("result") or []:
                for choice in result["value"].get("choices", []):
                    answers.setdefault(result.get("from_name", "label"), []).append(as_text(choice))
            yield answers


def _rooted(root: str, path: str) -> str:
    whole = str(Path(root) / path)
    is_there = any(map(os.path.exists, (whole, whole.rpartition("#")[0])))
    return whole if root and is_there else path


def _tasks(questions: Questions, root: Path) -> Iterator[str]:
    """Each task carries its picture, so Label Studio needs no access to the user's folders."""
    relative, columns = RelativePaths(root), questions.columns()
    choices = [{"value": name} for name in dict.fromkeys([*questions.classes, OTHER, UNCLEAR])]
    for key, guess, confidence in zip(questions.keys, columns["suggested"], columns["confidence"], strict=True):
        marks = {"path": relative(key), "root": str(root), "source": questions.source, "sampled": questions.token}
        task: dict[str, Any] = {"data": {"image": _data_url(key, questions), "choices": choices, **marks}}
        if guess:
            answer = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [guess]}}
            task["data"]["suggested"] = guess
            task["predictions"] = [{"model_version": "fewlabel", "score": confidence, "result": [answer]}]
        yield json.dumps(task, indent=1)


def _uploads(tasks: Iterable[str]) -> Iterator[list[str]]:
    upload: list[str] = []
    size = 0
    for task in tasks:
        if upload and size + len(task) > _UPLOAD_BYTES:
            yield upload
            upload, size = [], 0
        upload.append(task)
        size += len(task)
    yield upload


def _data_url(key: str, questions: Questions) -> str:
    pixels = questions.previews.get(key)
    picture = Image.fromarray(to_pixels(fetch(key, {}), _SHOWN_SIDE) if pixels is None else pixels)
    picture.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=92)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
