"""A model that stays in memory, to answer a program's questions."""

import math
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from fewlabel.data.catalogue import file_rows
from fewlabel.data.inputs import Chunk, Inputs, open_images
from fewlabel.data.readers.sources import Source
from fewlabel.data.video.smoothing import smoothed
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.model import predictions
from fewlabel.model.batching import Batching
from fewlabel.model.frames import open_frame
from fewlabel.model.open_model import reading
from fewlabel.model.outputs import Outputs, Predictor
from fewlabel.runtime import distributed
from fewlabel.runtime.progress import bar, quietly

_CHUNK = 128
_LIGHT_SIZE = 64  # pixels. Up to this, reading images and writing rows take a fair part of the time.


class LoadedModel:
    """What ``fewlabel.load`` gives. It prints nothing, and several threads may call it at once.

    ``images`` is any source: an RGB array or a PIL image, many of them, or paths. ``settings`` say how to read it, such
    as ``faces=False`` or ``fps=10``, and beat those that the model was loaded with.
    """

    def __init__(self, model: Predictor, settings: dict[str, Any]) -> None:
        self._card, self._settings = model.card, settings
        self._reading = reading(model.card, settings)
        self._batching, self._turn = Batching(model), threading.Lock()
        self._is_light = model.on_cpu and model.card.architecture.size <= _LIGHT_SIZE
        self._chunk = model.batch * math.ceil((4 * _CHUNK if self._is_light else _CHUNK) / model.batch)

    def __repr__(self) -> str:
        return f"<fewlabel model of {len(self.classes)} classes, on {self._card.architecture.name}>"

    @property
    def classes(self) -> list[str]:
        """In the order of ``predict_proba``'s columns."""
        return list(self._card.classes)

    @naming_memory()
    @quietly()
    def predict(self, images: Source, *, smooth: float | None = None, **settings: Any) -> list[dict[str, Any]]:
        """The rows of ``predictions.csv``: one for each image, or with faces for each face."""
        header, rows = self.table(self.open(images, **settings), smooth)
        return [dict(zip(header, row, strict=True)) for row in rows]

    def predict_proba(self, images: Source, **settings: Any) -> np.ndarray:
        """``[rows, classes]``, for the rows of ``predict``. A row without a label holds NaN."""
        return self._column("probabilities", images, settings)

    def embed(self, images: Source, **settings: Any) -> np.ndarray:
        """``[rows, width]``: the features that the classifier reads, for the rows of ``predict``, or NaN."""
        return self._column("embeddings", images, settings)

    def open(self, images: Source, **settings: Any) -> Inputs:
        """List a source, for ``table``."""
        how = reading(self._card, self._settings | settings) if settings else self._reading
        if frame := open_frame(images, self._card.side, how.faces):
            return frame
        inputs = open_images(images, how, self._card.side)
        if isinstance(images, list | tuple) and len(inputs) < len(images) and not inputs.packs:  # a path is repeated
            paths = [os.path.abspath(path) for path in images if isinstance(path, str | os.PathLike)]  # noqa: PTH100
            return replace(inputs, keys=file_rows(paths)["key"].to_list() or inputs.keys)
        return inputs

    def table(self, inputs: Inputs, smooth: float | None = None) -> tuple[list[str], Iterator[list[Any]]]:
        """The header of ``predictions.csv``, and its rows, which are computed as they are taken."""
        header, rows = predictions.columns(self.classes, inputs), predictions.rows(self.classes, self._judged(inputs))
        return header, rows if smooth is None else smoothed(rows, header, smooth)

    def _judged(self, inputs: Inputs) -> Iterator[tuple[Chunk, Outputs]]:
        ranks = distributed.current().size
        chunks = inputs.chunks(self._chunk * ranks)
        overlaps = self._is_light and ranks == 1 and len(inputs) > self._chunk
        with bar("Predicting", len(inputs)) as advance:
            for chunk, outputs in self._one_ahead(chunks) if overlaps else map(self._judge, chunks):
                yield chunk, outputs
                advance(chunk.inputs)

    def _judge(self, chunk: Chunk) -> tuple[Chunk, Outputs]:
        with self._turn:  # one pass fills the processor, and a user's own network may keep state
            return chunk, self._batching.outputs(chunk.images)

    def _one_ahead(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, Outputs]]:
        """The network computes one chunk while the last is written and the next is read."""
        with ThreadPoolExecutor(1) as network:
            running = network.submit(self._judge, next(chunks))
            for chunk in chunks:
                last, running = running, network.submit(self._judge, chunk)
                yield last.result()
            yield running.result()

    @naming_memory()
    @quietly()
    def _column(self, name: str, images: Source, settings: dict[str, Any]) -> np.ndarray:
        parts = []
        for chunk, outputs in self._judged(self.open(images, **settings)):
            values = getattr(outputs, name)
            if not values.shape[1]:
                raise FewlabelError("This file was exported before models could embed images. Export it again.")
            parts.append(np.full((len(chunk.keys), values.shape[1]), np.nan, values.dtype))
            parts[-1][[not problem for problem in chunk.problems]] = values
        return np.concatenate(parts)
