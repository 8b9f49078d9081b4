"""``predict`` and ``evaluate``."""

from __future__ import annotations

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import naming_memory
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.files import PathLike, guarded

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.data.listing import Source
    from fewlabel.data.settings import DataSettings
    from fewlabel.model.card import Card


@naming_memory()
def predict(
    model: PathLike,
    images: Source,
    *,
    out: PathLike | None = None,
    device: str = "auto",
    backbone: nn.Module | None = None,
    **settings: Any,
) -> list[dict[str, Any]] | None:
    """Classify every image. Returns the rows of ``predictions.csv`` as dictionaries, or streams them to ``out``.

    ``model`` is a run folder, a saved model or an exported file. If it was built on your own network, pass that as
    ``backbone``. ``settings`` say how to read the source, as for ``train``.
    """
    from fewlabel.data.inputs import open_images
    from fewlabel.data.readers.tables import write_rows
    from fewlabel.model.open_model import open_model
    from fewlabel.model.predictions import columns, rows
    from fewlabel.runtime import distributed
    from fewlabel.runtime.progress import say

    with distributed.joined() as team:
        opened = open_model(Path(model), device, backbone)
        card = opened.card
        inputs = open_images(images, _reading(card, settings), card.side)
        header = columns(card.classes, inputs.faces)
        if out is None:
            return [dict(zip(header, row, strict=True)) for row in rows(opened, inputs)]
        if team.first:
            with guarded(Path(out), [*inputs.paths, Path(model)]):
                write_rows(Path(out), header, rows(opened, inputs))
        else:  # do this rank's share, and keep nothing
            deque(rows(opened, inputs), maxlen=0)
        say(f"Predictions: {out}")
    return None


@naming_memory()
@within_limit()
def evaluate(
    model: PathLike, labelled: Source, *, device: str = "auto", backbone: nn.Module | None = None, **settings: Any
) -> dict[str, Any]:
    """Score a model on labelled images: ``accuracy``, ``balanced_accuracy``, ``ece``, ``count`` and more."""
    from fewlabel.analysis.metrics import scores
    from fewlabel.data.inputs import load_labelled
    from fewlabel.model.open_model import open_model
    from fewlabel.runtime import distributed

    with distributed.joined():
        opened = open_model(Path(model), device, backbone, cached=True)
        card = opened.card
        images = load_labelled(labelled, card.classes, _reading(card, settings), card.side)
        return {"classes": card.classes} | scores(opened.probabilities(images), images.labels, images.groups)


def _reading(card: Card, settings: dict[str, Any]) -> DataSettings:
    """Images are read as they were for training, unless the user says otherwise."""
    from fewlabel.data.settings import DataSettings
    from fewlabel.runtime.validation import validated

    if "image_folder" in settings:  # ``images`` is taken by the source itself
        settings["images"] = settings.pop("image_folder")
    return validated(
        card.settings | {key: value for key, value in settings.items() if value is not None}, [DataSettings]
    )[0]
