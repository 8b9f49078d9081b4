"""Computing a few images without padding them to a whole batch, where that changes no result."""

import numpy as np

from fewlabel.data.images import Images
from fewlabel.model.outputs import Outputs, Predictor, made_up_images
from fewlabel.runtime import distributed


class Batching:
    """Gives an image the same result in any company.

    Kernels are chosen by shape, and may round differently. So a trial finds the least batch that gives a whole batch's
    results to the last bit on this machine. If there is none, all images go one by one, which costs a CPU little.
    """

    def __init__(self, model: Predictor) -> None:
        self._whole = self._short = model
        if model.batch == 1 or not model.on_cpu or distributed.current().size > 1:
            return
        trial = made_up_images(model.batch, model.card.side)
        expected, rows = model.outputs(trial), np.linspace(0, len(trial) - 1, max(2, len(trial) // 8)).astype(int)
        for batch in 1, 2:
            self._short = model.in_batches_of(batch)
            found = self._short.outputs(trial[rows])
            if np.array_equal(found.probabilities, expected.probabilities[rows]) and np.array_equal(
                found.embeddings, expected.embeddings[rows]
            ):
                return
        self._whole = self._short = model.in_batches_of(1)

    def outputs(self, images: Images) -> Outputs:
        rest = len(images) % self._whole.batch
        if self._short is self._whole or not 0 < rest <= self._whole.batch // 2:
            return self._whole.outputs(images)
        if rest == len(images):
            return self._short.outputs(images)
        parts = self._whole.outputs(images[:-rest]), self._short.outputs(images[-rest:])
        return Outputs.join(parts, self._whole.card)
