"""``predict`` and ``evaluate``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.data.listing import Source
    from fewlabel.data.settings import DataSettings
    from fewlabel.model.card import Card

PathLike = str | os.PathLike[str]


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

    ``model`` is a run folder or a saved model. If it was built on your own network, pass that as ``backbone``.
    ``settings`` say how to read the source, as for ``train``.
    """
    from fewlabel.data.inputs import open_images
    from fewlabel.data.tables import write_rows
    from fewlabel.files import guarded
    from fewlabel.model.card import model_folder, read_card
    from fewlabel.model.predictions import columns, rows
    from fewlabel.model.storage import load_model
    from fewlabel.progress import say

    card = read_card(model_folder(Path(model)))
    inputs = open_images(images, _reading(card, settings), card.side)
    header = columns(card.classes, inputs.faces)
    if out is None:
        return [dict(zip(header, row, strict=True)) for row in rows(load_model(Path(model), device, backbone), inputs)]
    with guarded(Path(out), inputs.paths):
        write_rows(Path(out), header, rows(load_model(Path(model), device, backbone), inputs))
    say(f"Predictions: {out}")
    return None


def evaluate(
    model: PathLike, labelled: Source, *, device: str = "auto", backbone: nn.Module | None = None, **settings: Any
) -> dict[str, Any]:
    """Score a model on labelled images: ``accuracy``, ``balanced_accuracy``, ``ece``, ``count`` and more."""
    from fewlabel.data.inputs import load_labelled
    from fewlabel.model.card import model_folder, read_card
    from fewlabel.model.storage import load_model
    from fewlabel.networks.feature_cache import FeatureCache
    from fewlabel.recipes.scoring import Scored

    card = read_card(model_folder(Path(model)))
    images = load_labelled(labelled, card.classes, _reading(card, settings), card.side)
    loaded = load_model(Path(model), device, backbone)
    return {"classes": card.classes} | Scored.of(loaded.with_cache(FeatureCache(loaded.trunk)), images).scores()


def _reading(card: Card, settings: dict[str, Any]) -> DataSettings:
    """Images are read as they were for training, unless the user says otherwise."""
    from fewlabel.data.settings import DataSettings
    from fewlabel.options import validated

    if "image_folder" in settings:  # ``images`` is taken by the source itself
        settings["images"] = settings.pop("image_folder")
    return validated(
        card.reading | {key: value for key, value in settings.items() if value is not None}, [DataSettings]
    )[0]
