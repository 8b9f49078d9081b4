"""Images for a person to label, as a table or as Label Studio tasks. Either comes back as a label source."""

import base64
import io
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from xxhash import xxh3_64_hexdigest

from fewlabel.data.catalogue import fetch
from fewlabel.data.images import Images
from fewlabel.data.pixels.pictures import save_picture, to_pixels
from fewlabel.data.readers.tables import RelativePaths, write_table
from fewlabel.runtime.files import MARKER, guarded, write_text

LABEL_STUDIO_SETUP = """<View>
  <Image name="image" value="$image" width="400px"/>
  <Choices name="label" toName="image" value="$choices" showInline="true"/>
</View>
"""

_SHOWN_SIDE = 512
_UPLOAD_BYTES = 200 << 20  # Label Studio refuses an upload above 250 MiB


@dataclass(frozen=True)
class Questions:
    classes: list[str]
    keys: np.ndarray
    source: str
    token: str
    """Names the random draw that these are. Without one, the answers train but never vouch."""
    pictures: Callable[[], Images | None]
    """Gives the images that have no file of their own, among any others."""
    probabilities: np.ndarray | None = None
    """The model's. Questions that vouch have none, or a person might be led to agree."""

    def columns(self) -> dict[str, list[Any]]:
        count, shown = len(self.keys), self.probabilities
        return {
            "path": self.keys.tolist(),
            "label": [""] * count,
            "suggested": [""] * count if shown is None else [self.classes[guess] for guess in shown.argmax(1)],
            "confidence": [None] * count if shown is None else shown.max(1).round(4).tolist(),
            "source": [self.source] * count,
            "sampled": [self.token] * count,
        }

    @cached_property
    def previews(self) -> dict[str, np.ndarray | None]:
        """The pixels of each image that has no file, or None if they cannot be had."""
        return stored_pixels([key for key in self.keys if not Path(key).is_file()], self.pictures)

    @property
    def can_be_shown(self) -> bool:
        return all(pixels is not None for pixels in self.previews.values())


def stored_pixels(keys: list[str], pictures: Callable[[], Images | None]) -> dict[str, np.ndarray | None]:
    if not keys or (images := pictures()) is None:
        return dict.fromkeys(keys)
    row_of = {key: row for row, key in enumerate(images.keys)}
    return {key: images.pixels([row_of[key]])[0] if key in row_of else None for key in keys}


def write_questions(questions: Questions, path: Path, inputs: Iterable[Path] = ()) -> list[Path]:
    """Returns the files that were written: several, where the tasks are too many for one upload."""
    if path.suffix.lower() != ".json":
        with guarded(path, inputs):
            _write_table(questions, path)
        return [path]
    files: list[Path] = []
    for tasks in _uploads(_tasks(questions, path.resolve().parent)):
        files.append(path.with_stem(f"{path.stem}-{len(files) + 1}") if files else path)
        with guarded(files[-1], inputs):
            write_text(files[-1], "[" + ",\n".join(tasks) + "]\n")
    return files


def _write_table(questions: Questions, path: Path) -> None:
    columns, folder = questions.columns(), f"{path.stem}_previews"
    if questions.previews:  # a person cannot open "source#index"
        shown = {key: pixels for key, pixels in questions.previews.items() if pixels is not None}
        names = {key: f"{folder}/{xxh3_64_hexdigest(pixels.tobytes())}.png" for key, pixels in shown.items()}
        columns["preview"] = [names.get(key) for key in questions.keys]
        write_text(path.parent / folder / MARKER, "")
        for key, name in names.items():
            if not (path.parent / name).exists():
                save_picture(path.parent / name, shown[key])
    write_table(path, columns)


def _tasks(questions: Questions, root: Path) -> Iterator[str]:
    """Each task carries its picture, so Label Studio needs no access to the user's folders."""
    relative, columns = RelativePaths(root), questions.columns()
    choices = [{"value": name} for name in dict.fromkeys([*questions.classes, "other", "?"])]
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
