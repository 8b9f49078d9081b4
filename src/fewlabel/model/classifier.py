"""A trained model, and the one route from images to its predictions."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.augment.views import Plain, View
from fewlabel.data.images import Images
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.model.card import Card
from fewlabel.networks.feature_cache import FeatureCache, trunk_outputs
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk, in_fixed_batches
from fewlabel.runtime import distributed

_HEAD_BATCH = 512


@dataclass(frozen=True)
class Model:
    """With a ``cache``, a frozen trunk's outputs are taken from it and added to it. The results are the same."""

    card: Card
    trunk: Trunk
    network: Network
    cache: FeatureCache | None = None

    @property
    def classes(self) -> list[str]:
        return self.card.classes

    def probabilities(self, images: Images) -> np.ndarray:
        return (torch.from_numpy(self.logits(images)).double() / self.card.temperature).softmax(1).numpy()

    @naming_memory()
    def logits(self, images: Images, view: View | None = None, number: int = 0) -> np.ndarray:
        """Uncalibrated logits ``[images, classes]``, of the plain images or of a numbered draw of a view."""
        parts = self._shared_out(self._classify, images, view or Plain(), number)
        logits = np.concatenate([np.empty((0, len(self.classes)), np.float32), *parts])
        if self.network.engine.precision == "float16" and not np.isfinite(logits).all():
            raise FewlabelError(
                "The network overflows float16 on these images. Predict with --device cpu, or train with "
                "--set dtype=float32."
            )
        return logits + self.card.offsets

    def embeddings(self, images: Images) -> np.ndarray:
        """The features that the classifier reads."""
        parts = self._shared_out(lambda features: features.cpu().numpy(), images, Plain(), 0)
        return np.concatenate([np.empty((0, self.card.width), np.float32), *parts])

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

    @property
    def _batch(self) -> int:
        return _HEAD_BATCH if self.network.head_only else self.trunk.batch

    @cached_property
    def _tail(self) -> nn.Module:
        """As it was when this model first predicted."""
        return self.network.tail if self.network.head_only else self.trunk.for_inference(self.network.tail)

    def _shared_out(
        self, finish: Callable[[Tensor], np.ndarray], images: Images, view: View, number: int
    ) -> list[np.ndarray]:
        """The finished batches in order. Each rank computes one stretch of the images, and all get everything."""
        team = distributed.current()
        if team.size > 1 and self.cache and self.trunk.frozen:
            self.cache.view(view, number).fill(images)
        mine = images[len(images) * team.rank // team.size : len(images) * (team.rank + 1) // team.size]
        with distributed.alone():
            batches = [finish(features) for features in self._features(mine, view, number)]
        return [batch for stretch in team.collect(batches) for batch in stretch]

    @torch.no_grad()
    def _classify(self, features: Tensor) -> np.ndarray:
        return in_fixed_batches(self.network.classify, features, self._batch).cpu().numpy()

    @torch.no_grad()
    def _features(self, images: Images, view: View, number: int) -> Iterator[Tensor]:
        network = self.network.eval()
        if self._tail is not network.tail:
            network = copy.deepcopy(network, {id(network.tail): self._tail})
        for output in trunk_outputs(self.trunk, self.cache, images, self._batch, view, number):
            yield in_fixed_batches(lambda rows: network.features(network.prepare(rows)), output, self._batch)
