"""``evaluate``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import naming_memory
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.data.listing import Source


@naming_memory()
@within_limit()
def evaluate(
    model: PathLike,
    labelled: Source,
    *,
    balanced: bool = False,
    device: str = "auto",
    backbone: nn.Module | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Score a model on labelled images: ``accuracy``, ``balanced_accuracy``, ``ece``, ``count`` and more.

    With ``balanced``, the model treats all classes as equally common.
    """
    from fewlabel.analysis.metrics import scores
    from fewlabel.data.inputs import load_labelled
    from fewlabel.model.open_model import open_model, reading
    from fewlabel.runtime import distributed

    with distributed.joined():
        opened = open_model(Path(model), device, backbone, cached=True, balanced=balanced)
        card = opened.card
        images = load_labelled(labelled, card.classes, reading(card, settings), card.side)
        return {"classes": card.classes} | scores(opened.probabilities(images), images.labels, images.groups)
