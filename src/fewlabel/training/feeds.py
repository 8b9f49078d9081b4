"""The two sources of training inputs: fresh views of stored pixels, and cached views behind a frozen trunk."""

import numpy as np
import torch
from torch import Tensor

from fewlabel.algorithms.step import Role
from fewlabel.augment.views import Plain, Turned, View, Weak
from fewlabel.data.images import Images
from fewlabel.networks.feature_cache import CachedView, FeatureCache
from fewlabel.networks.trunk import Trunk, as_batch

_RESIDENT_BYTES = 256 << 20  # a view that is larger is read from the mapped cache at each step


class PixelFeed:
    def __init__(self, trunk: Trunk, images: dict[Role, Images]) -> None:
        self.trunk, self.images = trunk, images

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        pixels = as_batch(self.images[role].pixels(rows), self.trunk.engine.device)
        return self.trunk(view(pixels, uniforms[:, : view.draws]))


def cached_draws(cache: FeatureCache, view: View, count: int) -> list[CachedView]:
    """The fixed draws that stand for a view. The first weak one is the plain image, which is needed anyway."""
    if not view.draws or isinstance(view, Turned):
        return [cache.view(view)]
    return [cache.view(Plain()) if isinstance(view, Weak) and n == 0 else cache.view(view, n) for n in range(count)]


class CachedFeed:
    """Picks one of a view's fixed draws for each image. A view is computed when it is first requested.

    A step's second request for a view gets each image's next draw, or a consistency loss would compare it with itself.
    """

    def __init__(self, cache: FeatureCache, images: dict[Role, Images], draws: dict[Role, int]) -> None:
        self.cache, self.images, self.draws = cache, images, draws
        self._tables: dict[tuple[Role, View, int], Tensor | list[CachedView]] = {}

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        key = role, view, max(self.draws[role], 2 if copy else 1)
        if key not in self._tables:
            self._tables[key] = self._load(*key)
        table, device = self._tables[key], self.cache.trunk.engine.device
        picks = ((uniforms[:, -1] * self.draws[role]).astype(np.int64) + copy) % len(table)
        if isinstance(table, Tensor):
            index = torch.from_numpy(picks * table.shape[1] + rows).to(device)
            return table.flatten(0, 1).index_select(0, index)
        hashes = self.images[role].hashes
        result = np.empty((len(rows), *table[0].read(hashes[:1]).shape[1:]), np.float16)
        for pick in np.unique(picks):
            result[picks == pick] = table[pick].read(hashes[rows[picks == pick]])
        return torch.from_numpy(result).to(device)

    def _load(self, role: Role, view: View, count: int) -> Tensor | list[CachedView]:
        """All of a view's draws as one tensor [draws, images, ...], or, where that is too large, their caches."""
        images, draws = self.images[role], cached_draws(self.cache, view, count)
        for draw in draws:
            draw.fill(images, f"Reading {role} images with the backbone")
        if draws[0].read(images.hashes[:1]).nbytes * len(images) * len(draws) > _RESIDENT_BYTES:
            return draws
        return torch.from_numpy(np.stack([draw.read(images.hashes) for draw in draws])).to(
            self.cache.trunk.engine.device
        )
