"""Images for a person to label, as a table or as Label Studio tasks. Either comes back as a label source."""

import base64
import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fewlabel.data.catalogue import fetch
from fewlabel.data.images import Images
from fewlabel.data.pictures import save_picture, to_pixels
from fewlabel.data.tables import RelativePaths, write_table
from fewlabel.files import MARKER, guarded, write_text

LABEL_STUDIO_SETUP = """<View>
  <Image name="image" value="$image" width="400px"/>
  <Choices name="label" toName="image" value="$choices" showInline="true"/>
</View>
"""

_SHOWN_SIDE = 512


@dataclass(frozen=True)
class Questions:
    classes: list[str]
    images: Images
    guesses: np.ndarray
    confidence: np.ndarray
    token: str = ""
    """Marks a random sample of the pool. Without one, the answers train but never calibrate."""

    @property
    def source(self) -> str:
        return "given" if self.token else "asked"

    def columns(self) -> dict[str, list[Any]]:
        count = len(self.images)
        return {
            "path": self.images.keys.tolist(),
            "label": [""] * count,
            "suggested": [self.classes[guess] for guess in self.guesses],
            "confidence": self.confidence.round(4).tolist(),
            "source": [self.source] * count,
            "sampled": [self.token] * count,
        }


def write_questions(questions: Questions, path: Path, inputs: Iterable[Path] = ()) -> None:
    with guarded(path, inputs):
        (_write_tasks if path.suffix.lower() == ".json" else _write_table)(questions, path)


def _write_table(questions: Questions, path: Path) -> None:
    images, columns = questions.images, questions.columns()
    if not all(Path(key).is_file() for key in images.keys):  # a person cannot open "source#index"
        columns["preview"] = [f"{path.stem}_previews/{key:016x}.png" for key in images.hashes.tolist()]
        write_text(path.parent / f"{path.stem}_previews" / MARKER, "")
        for row, name in enumerate(columns["preview"]):
            if not (path.parent / name).exists():
                save_picture(path.parent / name, images.pixels([row])[0])
    write_table(path, columns)


def _write_tasks(questions: Questions, path: Path) -> None:
    """Each task carries its picture, so Label Studio needs no access to the user's folders."""
    root = path.resolve().parent
    relative = RelativePaths(root)
    choices = [{"value": name} for name in questions.classes]
    tasks = []
    for row, key in enumerate(questions.images.keys):
        guess = questions.classes[questions.guesses[row]]
        marks = {"path": relative(key), "root": str(root), "source": questions.source, "sampled": questions.token}
        answer = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [guess]}}
        tasks.append(
            {
                "data": {"image": _data_url(questions.images, row), "choices": choices, "suggested": guess, **marks},
                "predictions": [
                    {"model_version": "fewlabel", "score": float(questions.confidence[row]), "result": [answer]}
                ],
            }
        )
    write_text(path, json.dumps(tasks, indent=1) + "\n")


def _data_url(images: Images, row: int) -> str:
    key = images.keys[row]
    raw = fetch(key, {}) if Path(key).is_file() else None
    picture = Image.fromarray(images.pixels([row])[0] if raw is None else to_pixels(raw, _SHOWN_SIDE))
    picture.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=92)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
