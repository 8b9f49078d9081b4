"""Whatever a user names as MODEL, as something that predicts."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.model.card import Card
from fewlabel.model.outputs import Predictor
from fewlabel.runtime.validation import validated

if TYPE_CHECKING:
    from torch import nn


def open_model(
    path: Path, device: str = "auto", own: "nn.Module | None" = None, cached: bool = False, balanced: bool = False
) -> Predictor:
    """An exported file opens without torch. With ``cached``, a frozen trunk's outputs go through the cache."""
    if path.suffix.lower() == ".onnx" and path.is_file():
        from fewlabel.model.onnx_runtime import OnnxModel

        if device not in ("auto", "cpu"):
            raise FewlabelError(f"An exported file runs on the CPU. For {device}, use the run folder as the model.")
        return OnnxModel(path).as_balanced() if balanced else OnnxModel(path)
    from fewlabel.model.storage import load_model
    from fewlabel.networks.feature_cache import FeatureCache

    model = load_model(path, device, own)
    model = model.as_balanced() if balanced else model
    return model.with_cache(FeatureCache(model.trunk)) if cached else model


def reading(card: Card, settings: dict[str, Any]) -> DataSettings:
    """Images are read as they were for training, unless the user says otherwise."""
    given = {key: value for key, value in settings.items() if value is not None}
    if "image_folder" in given:  # ``images`` is taken by the source itself
        given["images"] = given.pop("image_folder")
    return validated(card.settings | given, [DataSettings])[0]
