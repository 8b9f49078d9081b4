"""The two sources of training inputs: fresh views of stored pixels, and cached views behind a frozen trunk."""

import numpy as np
import torch
from torch import Tensor

from fewlabel.augment.views import Plain, View, Weak
from fewlabel.data.images import Images
from fewlabel.methods.step import Role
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
    if not view.draws:
        return [cache.view(view)]
    return [cache.view(Plain()) if isinstance(view, Weak) and n == 0 else cache.view(view, n) for n in range(count)]


class CachedFeed:
    """Picks one of a view's fixed draws for each image. A view is computed when it is first requested."""

    def __init__(self, cache: FeatureCache, images: dict[Role, Images], draws: dict[Role, int]) -> None:
        self.cache, self.images, self.draws = cache, images, draws
        self._tables: dict[tuple[Role, View], Tensor | list[CachedView]] = {}

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        table, device = self._table(role, view), self.cache.trunk.engine.device
        picks = (uniforms[:, 0] * len(table)).astype(np.int64) % len(table)
        if isinstance(table, Tensor):
            index = torch.from_numpy(picks * table.shape[1] + rows).to(device)
            return table.flatten(0, 1).index_select(0, index)
        hashes = self.images[role].hashes
        result = np.empty((len(rows), *table[0].read(hashes[:1]).shape[1:]), np.float16)
        for pick in np.unique(picks):
            result[picks == pick] = table[pick].read(hashes[rows[picks == pick]])
        return torch.from_numpy(result).to(device)

    def _table(self, role: Role, view: View) -> Tensor | list[CachedView]:
        if (role, view) not in self._tables:
            images, draws = self.images[role], cached_draws(self.cache, view, self.draws[role])
            for draw in draws:
                draw.fill(images, f"Reading {role} images with the backbone")
            resident = draws[0].read(images.hashes[:1]).nbytes * len(images) * len(draws) <= _RESIDENT_BYTES
            self._tables[role, view] = (
                torch.from_numpy(np.stack([draw.read(images.hashes) for draw in draws])).to(
                    self.cache.trunk.engine.device
                )
                if resident
                else draws
            )
        return self._tables[role, view]
