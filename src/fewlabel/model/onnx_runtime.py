"""Predicting from an exported ONNX file, without torch."""

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.data.images import Images
from fewlabel.errors import FewlabelError, needing_extra
from fewlabel.model.card import parse_card

INPUT, OUTPUT = "images", "probabilities"
CARD_KEY, CLASSES_KEY = "fewlabel", "classes"
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


def runtime() -> Any:
    """The ``onnxruntime`` module, told not to report its use to its maker, as it otherwise does."""
    is_unset = _NO_TELEMETRY not in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")  # which it reads once, as it is imported
    try:
        import onnxruntime
    finally:
        if is_unset:
            os.environ.pop(_NO_TELEMETRY, None)
    return onnxruntime


class OnnxModel:
    def __init__(self, path: Path) -> None:
        with needing_extra("onnx", "An ONNX file"):
            options = runtime().SessionOptions()
        # A file is no folder, so the model cannot pull in other files as its weights. That holds for bytes alone.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path))
        try:
            self._session = runtime().InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's exceptions share no base class
            raise FewlabelError(f"{path} is damaged, or is no ONNX file: {str(error)[:200]}") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        if CARD_KEY not in metadata:
            raise FewlabelError(f"{path} was not made by 'fewlabel export', so its classes are unknown.")
        self.card = parse_card(metadata[CARD_KEY], path)
        self._batch = int(np.clip(2**15 // self.card.architecture.size**2, 1, 32))
        self._odds: np.ndarray | None = None

    def as_balanced(self) -> "OnnxModel":
        """The model that treats all classes as equally common. The file may be that already."""
        if self.card.balanced:
            return self
        balanced = copy.copy(self)
        balanced.card = self.card.model_copy(update={"balanced": True})
        shifts = balanced.card.offsets.astype(float) / self.card.temperature
        balanced._odds = np.exp(shifts - shifts.max())
        return balanced

    def probabilities(self, images: Images) -> np.ndarray:
        parts = [
            self.run(images.pixels(slice(start, start + self._batch))) for start in range(0, len(images), self._batch)
        ]
        probabilities = np.concatenate([np.empty((0, len(self.card.classes))), *parts])
        if self._odds is None:
            return probabilities
        weighted = probabilities * self._odds
        return weighted / weighted.sum(1, keepdims=True)

    def run(self, pixels: np.ndarray) -> np.ndarray:
        """Short batches are padded, so that the same kernels give an image the same result in any company."""
        padded = np.pad(pixels, [(0, max(self._batch - len(pixels), 0)), (0, 0), (0, 0), (0, 0)])
        return self._session.run([OUTPUT], {INPUT: padded})[0][: len(pixels)]
