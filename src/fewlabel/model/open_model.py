"""Whatever a user names as MODEL, as something that predicts."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fewlabel.data.images import Images
from fewlabel.errors import FewlabelError
from fewlabel.model.card import Card

if TYPE_CHECKING:
    from torch import nn


class Predictor(Protocol):
    @property
    def card(self) -> Card: ...

    def probabilities(self, images: Images) -> np.ndarray: ...


def open_model(path: Path, device: str = "auto", own: "nn.Module | None" = None, cached: bool = False) -> Predictor:
    """An exported file opens without torch. With ``cached``, a frozen trunk's outputs go through the cache."""
    if path.suffix.lower() == ".onnx" and path.is_file():
        from fewlabel.model.onnx_runtime import OnnxModel

        if device not in ("auto", "cpu"):
            raise FewlabelError(f"An exported file runs on the CPU. For {device}, use the run folder as the model.")
        return OnnxModel(path)
    from fewlabel.model.storage import load_model
    from fewlabel.networks.feature_cache import FeatureCache

    model = load_model(path, device, own)
    return model.with_cache(FeatureCache(model.trunk)) if cached else model
