"""``model.json``: all there is to a saved model but its weights."""

import json
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, FiniteFloat, model_validator

from fewlabel.errors import FewlabelError
from fewlabel.networks.architecture import Architecture, Precision

FORMAT = 2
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
    to_balanced: list[FiniteFloat] | None = None
    """Added to the uncalibrated logits, this gives the decision that treats all classes as equally common."""
    balanced: bool = False
    """Whether the model does add it."""
    flags: Literal["subspace", "gate", "blank"] | None = None
    """How it tells images that are unlike its training images, if it does."""
    grey: bool = False
    """Whether it learnt from grey images alone, and so sees every image in grey."""

    @model_validator(mode="after")
    def _an_offset_for_each_class(self) -> Self:
        if self.to_balanced is not None and len(self.to_balanced) != len(self.classes):
            raise ValueError("to_balanced needs one number for each class")
        return self

    @property
    def offsets(self) -> np.ndarray:
        """What the model adds to its network's logits."""
        return np.array(self.to_balanced if self.balanced and self.to_balanced else [0] * len(self.classes), np.float32)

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
