"""The two sources of training inputs: fresh views of stored pixels, and cached views behind a frozen trunk."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fewlabel.algorithms.step import Role
from fewlabel.augment.views import Plain, Turned, View, Weak
from fewlabel.data.images import Images
from fewlabel.networks.feature_cache import CachedView, FeatureCache
from fewlabel.networks.trunk import Trunk
from fewlabel.runtime.transfer import to_device

_RESIDENT_BYTES = 256 << 20  # of a cached view on a CPU. A larger one is read from the mapped cache at each step.
_GPU_SHARE = 0.4  # of its memory, which may be in use once a table is added. The rest is for activations.


class DeviceRows:
    """Rows that are kept on the device from their first use if all of them fit, and are otherwise streamed to it.

    ``room`` is the bytes that they may take anywhere but on CUDA, whose free memory is known.
    """

    def __init__(self, read: Callable[[np.ndarray], np.ndarray], count: int, device: torch.device, room: int) -> None:
        self._read, self._device = read, device
        first = torch.from_numpy(read(np.zeros(1, np.int64)))
        if device.type == "cuda":
            free, total = torch.cuda.mem_get_info(device)
            idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
            room = free + idle - int((1 - _GPU_SHARE) * total)
        self.held = first.new_empty(count, *first.shape[1:], device=device) if count * first.nbytes <= room else None
        self._absent = np.ones(count, bool)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        if self.held is None:
            return to_device(self._read(rows), self._device)
        if (absent := self._absent[rows]).any():
            new = np.unique(rows[absent])
            self.held.index_copy_(0, to_device(new, self._device), to_device(self._read(new), self._device))
            self._absent[new] = False
        return self.held.index_select(0, to_device(rows, self._device))


class PixelFeed:
    def __init__(self, trunk: Trunk, images: dict[Role, Images]) -> None:
        self.trunk, self.images = trunk, images
        self._tables: dict[Role, DeviceRows] = {}

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        if role not in self._tables:
            self._tables[role] = DeviceRows(
                self.images[role].pixels, len(self.images[role]), self.trunk.engine.device, 0
            )
        return self.trunk(view(self._tables[role][rows].permute(0, 3, 1, 2), uniforms[:, : view.draws]))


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
        self._tables: dict[tuple[Role, View, int], tuple[DeviceRows, int]] = {}

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        key = role, view, max(self.draws[role], 2 if copy else 1)
        if key not in self._tables:
            self._tables[key] = self._load(*key)
        table, count = self._tables[key]
        picks = ((uniforms[:, -1] * self.draws[role]).astype(np.int64) + copy) % count
        return table[picks * len(self.images[role]) + rows]

    def _load(self, role: Role, view: View, count: int) -> tuple[DeviceRows, int]:
        """A table of a view's draws, one after the other, and their number."""
        images, draws = self.images[role], cached_draws(self.cache, view, count)
        for draw in draws:
            draw.fill(images, f"Reading {role} images with the backbone")
        read, device = partial(_read_draws, draws, images.hashes), self.cache.trunk.engine.device
        return DeviceRows(read, len(draws) * len(images), device, _RESIDENT_BYTES), len(draws)


def _read_draws(draws: list[CachedView], hashes: np.ndarray, places: np.ndarray) -> np.ndarray:
    picks, rows = np.divmod(places, len(hashes))
    result = np.empty((len(rows), *draws[0].read(hashes[:1]).shape[1:]), np.float16)
    for pick in np.unique(picks):
        result[picks == pick] = draws[pick].read(hashes[rows[picks == pick]])
    return result
