"""Predicting from an exported ONNX file, without torch."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.pixels.decoding import WORKERS
from fewlabel.errors import FewlabelError, needing_extra
from fewlabel.model.card import parse_card
from fewlabel.model.outputs import Outputs

INPUT, OUTPUT = "images", "probabilities"
INNER = "strangeness", "embeddings"
CARD_KEY, CLASSES_KEY = "fewlabel", "classes"
_LIGHT_BYTES = 20_000_000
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
    on_cpu = True

    def __init__(self, path: Path) -> None:
        with needing_extra("onnx", "An ONNX file"):
            runtime()
        self._session = self._on_all_cores = _session(path, threads=0)
        metadata = self._session.get_modelmeta().custom_metadata_map
        if CARD_KEY not in metadata:
            raise FewlabelError(f"{path} was not made by 'fewlabel export', so its classes are unknown.")
        self.card = parse_card(metadata[CARD_KEY], path)
        self.batch = int(np.clip(2**15 // self.card.architecture.size**2, 1, 32))
        self._side_by_side = self.batch > 1 and path.stat().st_size < _LIGHT_BYTES
        if self._side_by_side:  # such small layers divide badly, so each core takes batches of its own
            self._session = _session(path, threads=1)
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

    def in_batches_of(self, batch: int) -> "OnnxModel":
        other = copy.copy(self)
        other.batch, other._session, other._side_by_side = batch, self._on_all_cores, False
        return other

    def probabilities(self, images: Images) -> np.ndarray:
        return self.outputs(images).probabilities

    def outputs(self, images: Images) -> Outputs:
        def run(start: int) -> Outputs:
            return self._run(images.pixels(slice(start, start + self.batch)))

        starts = range(0, len(images), self.batch)
        if len(starts) < 2 or not self._side_by_side:
            return Outputs.join(list(map(run, starts)), self.card)
        with ThreadPoolExecutor(WORKERS) as pool:
            return Outputs.join(list(pool.map(run, starts)), self.card)

    def _run(self, pixels: np.ndarray) -> Outputs:
        count = len(pixels)
        if count < self.batch:
            pixels = np.concatenate([pixels, np.zeros((self.batch - count, *pixels.shape[1:]), np.uint8)])
        found, *inner = (values[:count] for values in self._session.run(None, {INPUT: pixels}))
        probabilities = found.astype(float)
        if self._odds is not None:
            probabilities *= self._odds
            probabilities /= probabilities.sum(1, keepdims=True)
        return Outputs(probabilities, *inner or (np.full(count, -1, np.float32), np.empty((count, 0), np.float32)))


def _session(path: Path, threads: int) -> Any:
    options = runtime().SessionOptions()
    options.intra_op_num_threads = threads
    # A file is no folder, so the model cannot pull in other files as its weights. That holds for bytes alone.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path))
    try:
        return runtime().InferenceSession(_with_inner_outputs(path.read_bytes()), options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions share no base class
        raise FewlabelError(f"{path} is damaged, or is no ONNX file: {str(error)[:200]}") from error


def _with_inner_outputs(content: bytes) -> bytes:
    """A file whose ``INNER`` values are outputs too, if it has them.

    Protobuf merges messages that follow each other, so this appends a model with a graph (its field 7) that has
    nothing but outputs (field 12) with names (field 1).
    """

    def field(number: int, value: bytes) -> bytes:
        return bytes([number << 3 | 2, len(value)]) + value

    names = [field(1, name.encode()) for name in INNER]
    if any(content.rfind(name) < 0 for name in names):
        return content
    return content + field(7, b"".join(field(12, name) for name in names))
