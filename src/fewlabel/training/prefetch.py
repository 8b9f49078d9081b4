"""Views of many steps in one batch, since augmenting takes hundreds of a GPU's launches however few the images."""

from collections.abc import Callable, Hashable

import numpy as np
from torch import Tensor

from fewlabel.algorithms.step import Batch, Places, Role
from fewlabel.augment.views import View

_MOST_STEPS, _MOST_BYTES = 32, 256 << 20  # for each request


class ViewPrefetcher:
    """Expects a request that two steps in a row have made to come again. Draws depend only on the seed and the step,
    so the result is that of ``Batch.from_feed``.
    """

    def __init__(self, rows_in: Callable[[Role, int], np.ndarray]) -> None:
        self._rows_in = rows_in
        self._number = -1
        self._ready: dict[Hashable, dict[int, Tensor]] = {}
        self._bytes_before: dict[Hashable, int] = {}
        self._bytes_now: dict[Hashable, int] = {}

    def __call__(self, batch: Batch, view: View, places: Places) -> Tensor:
        step = batch.step
        if step.number != self._number:
            self._number, self._bytes_before, self._bytes_now = step.number, self._bytes_now, {}
            self._ready = {key: ready for key, ready in self._ready.items() if key in self._bytes_before}
        places = np.arange(len(step.rows[batch.role]))[places]
        key = batch.role, batch.view, batch.copy, view, places.tobytes()
        output = self._ready.get(key, {}).pop(step.number, None)  # given out once, since a method may write to it
        if output is None and self._bytes_before.get(key) and key not in self._bytes_now:
            count = max(1, min(_MOST_STEPS, _MOST_BYTES // self._bytes_before[key], step.total - step.number))
            numbers = range(step.number, step.number + count)
            rows = np.concatenate([self._rows_in(batch.role, number)[places] for number in numbers])
            uniforms = np.concatenate([batch.uniforms_in(number)[places] for number in numbers])
            outputs = step.feed.output(batch.role, rows, view, uniforms, batch.copy).split(len(places))
            self._ready[key] = dict(zip(numbers, outputs, strict=True))
            output = self._ready[key].pop(step.number)
        elif output is None:
            output = batch.from_feed(view, places)
        self._bytes_now[key] = output.nbytes
        return output
