"""``model.json``: all there is to a saved model but its weights."""

import json
from pathlib import Path

from pydantic import BaseModel

from fewlabel.errors import FewlabelError
from fewlabel.networks.architecture import Architecture, Precision

FORMAT = 1
CARD, WEIGHTS = "model.json", "model.safetensors"

#: The settings for reading images and labels that a model passes on to ``predict`` and ``evaluate``.
REMEMBERED = frozenset({"faces", "rename_classes", "merge_classes", "drop_classes", "shared_classes"})


class Card(BaseModel, frozen=True, extra="forbid"):
    format: int = FORMAT
    classes: list[str]
    side: int
    """Images are first stretched to a square of this side, and from there to the architecture's size."""
    reading: dict[str, object] = {}
    architecture: Architecture
    tune: str
    inner_layers: int
    width: int
    precision: Precision
    temperature: float = 1.0
    """Logits are divided by this before the softmax."""

    @property
    def settings(self) -> dict[str, object]:
        """How to read images for this model. One that names no range of pixel values learnt them by their type."""
        return {"pixel_range": "type"} | self.reading


def model_folder(path: Path) -> Path:
    """The saved model that ``path`` stands for: itself, one of its files, or the run that holds it."""
    if not path.exists():
        raise FewlabelError(f"The model {path} does not exist.")
    for folder in path / "model", path if path.is_dir() else path.parent:
        if (folder / CARD).is_file():
            return folder
    raise FewlabelError(f"{path} holds no model. If it is an unfinished run, repeat its command to finish it.")


def read_card(folder: Path) -> Card:
    return parse_card((folder / CARD).read_bytes(), folder / CARD)


def parse_card(text: str | bytes, origin: Path) -> Card:
    try:
        saved = json.loads(text)
        if saved["format"] > FORMAT:
            raise FewlabelError(
                f"{origin} is in model format {saved['format']}, and this fewlabel reads up to {FORMAT}. Upgrade it."
            )
        return Card.model_validate(saved)
    except (ValueError, KeyError, TypeError) as error:
        raise FewlabelError(f"{origin} is damaged: {str(error).splitlines()[0]}") from error
