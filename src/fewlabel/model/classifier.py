"""A trained model, and the one route from images to its predictions."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewlabel.augment.views import Plain, View
from fewlabel.data.images import Images
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.model.card import Card
from fewlabel.model.familiarity import Familiarity, cues
from fewlabel.model.grey import in_grey
from fewlabel.model.outputs import Outputs
from fewlabel.networks.feature_cache import FeatureCache, trunk_outputs
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk, as_batch, in_fixed_batches
from fewlabel.runtime import distributed

_HEAD_BATCH = 64


class _Batch(NamedTuple):
    images: Images
    trunk_output: Tensor
    features: Tensor


@dataclass(frozen=True)
class Model:
    """With a ``cache``, a frozen trunk's outputs are taken from it and added to it. The results are the same."""

    card: Card
    trunk: Trunk
    network: Network
    cache: FeatureCache | None = None
    familiarity: Familiarity | None = None

    @property
    def classes(self) -> list[str]:
        return self.card.classes

    @property
    def batch(self) -> int:
        return self.trunk.batch

    @property
    def on_cpu(self) -> bool:
        return self.trunk.engine.device.type == "cpu"

    def probabilities(self, images: Images) -> np.ndarray:
        return self._calibrated(self.logits(images))

    @naming_memory()
    def outputs(self, images: Images) -> Outputs:
        """Probabilities, strangeness and features, from one pass."""
        return Outputs.join(self._shared_out(self._outputs, images, Plain(), 0), self.card)

    @naming_memory()
    def logits(self, images: Images, view: View | None = None, number: int = 0) -> np.ndarray:
        """Uncalibrated logits ``[images, classes]``, of the plain images or of a numbered draw of a view."""
        parts = self._shared_out(lambda batch: self._classify(batch.features), images, view or Plain(), number)
        return np.concatenate([np.empty((0, len(self.classes)), np.float32), *parts])

    def embeddings(self, images: Images) -> np.ndarray:
        """The features that the classifier reads."""
        parts = self._shared_out(lambda batch: batch.features.cpu().numpy(), images, Plain(), 0)
        return np.concatenate([np.empty((0, self.card.width), np.float32), *parts])

    def cues(self, images: Images) -> np.ndarray:
        """The features by which at least one image is found familiar or not."""
        return np.concatenate(self._shared_out(lambda batch: self._cues(batch).cpu().numpy(), images, Plain(), 0))

    def with_temperature(self, temperature: float) -> "Model":
        return replace(self, card=self.card.model_copy(update={"temperature": temperature}))

    def with_balancing(self, offsets: np.ndarray | None) -> "Model":
        """Carry the offsets that ``as_balanced`` adds to the uncalibrated logits."""
        to_balanced = None if offsets is None else np.asarray(offsets, float).tolist()
        return replace(self, card=self.card.model_copy(update={"to_balanced": to_balanced}))

    def as_balanced(self) -> "Model":
        """The model that treats all classes as equally common."""
        return replace(self, card=self.card.model_copy(update={"balanced": True}))

    def with_cache(self, cache: FeatureCache) -> "Model":
        """Use a cache that was filled by an identical trunk. Any other one is ignored."""
        return replace(self, cache=cache) if cache.trunk.fingerprint == self.trunk.fingerprint else self

    def in_batches_of(self, batch: int) -> "Model":
        return replace(self, trunk=self.trunk.in_batches_of(batch), cache=None)

    @property
    def _batch(self) -> int:
        return _HEAD_BATCH if self.network.head_only else self.trunk.batch

    @cached_property
    def _for_inference(self) -> Network:
        """With the tail as it was when this model first predicted."""
        network = self.network
        tail = network.tail if network.head_only else self.trunk.for_inference(network.tail)
        return network if tail is network.tail else copy.deepcopy(network, {id(network.tail): tail}).eval()

    def _shared_out[T](self, finish: Callable[[_Batch], T], images: Images, view: View, number: int) -> list[T]:
        """The finished batches in order. Each rank computes one stretch of the images, and all get everything."""
        team, images = distributed.current(), in_grey(images) if self.card.grey else images
        if team.size > 1 and self.cache and self.trunk.frozen:
            self.cache.view(view, number).fill(images)
        mine = images[len(images) * team.rank // team.size : len(images) * (team.rank + 1) // team.size]
        with distributed.alone(), torch.no_grad():
            batches = [finish(batch) for batch in self._batches(mine, view, number)]
        return [batch for stretch in team.collect(batches) for batch in stretch]

    def _cues(self, batch: _Batch) -> Tensor:
        return cues(self.trunk, self.network, batch.trunk_output, batch.features)

    def _outputs(self, batch: _Batch) -> Outputs:
        images, _, features = batch
        strangeness = -torch.ones(len(images))
        if self.familiarity:
            pixels = as_batch(images.pixels(), features.device).contiguous().float()
            strangeness = self.familiarity(pixels, self._cues(batch))
        return Outputs(self._calibrated(self._classify(features)), strangeness.cpu().numpy(), features.cpu().numpy())

    def _calibrated(self, logits: np.ndarray) -> np.ndarray:
        return calibrated_softmax(logits, self.card.temperature)

    def _classify(self, features: Tensor) -> np.ndarray:
        logits = in_fixed_batches(self.network.classify, features, _HEAD_BATCH).cpu().numpy()
        if self.network.engine.precision == "float16" and not np.isfinite(logits).all():
            raise FewlabelError(
                "The network overflows float16 on these images. Predict with --device cpu, or train with "
                "--set dtype=float32."
            )
        return logits + self.card.offsets

    def _batches(self, images: Images, view: View, number: int) -> Iterator[_Batch]:
        self.network.eval()
        network = self._for_inference
        for place, output in enumerate(trunk_outputs(self.trunk, self.cache, images, self._batch, view, number)):
            features = in_fixed_batches(lambda rows: network.features(network.prepare(rows)), output, self._batch)
            yield _Batch(images[place * self._batch : (place + 1) * self._batch], output, features)


def calibrated_softmax(logits: np.ndarray, temperature: float) -> np.ndarray:
    return (torch.from_numpy(logits).double() / temperature).softmax(1).numpy()
