"""A frozen trunk's output for fixed views of images, computed on first use and kept on disk."""

import hashlib
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewlabel.augment.views import Plain, View
from fewlabel.data.images import Images
from fewlabel.networks import collectives
from fewlabel.networks.trunk import Trunk, as_batch
from fewlabel.runtime import distributed
from fewlabel.runtime.files import cache_folder, replacing
from fewlabel.runtime.progress import bar
from fewlabel.runtime.seeds import generator

_SHARD_SECONDS, _SHARD_BYTES = 20.0, 64 << 20  # the most that a kill loses, and that waits in memory

_SHARDS = "[0-9a-f]*.hashes.npy"


class CachedView:
    """One numbered draw of one view. An image's draw depends on its pixels, never on a run's seed.

    On disk it is a folder of shards that are written once and never changed, so that runs can share it. A shard is
    a pair of files: the outputs, and then the pixel hashes of its rows.
    """

    def __init__(self, trunk: Trunk, view: View, number: int) -> None:
        self.trunk, self.view, self.number = trunk, view, number
        self._folder = _folder_of(trunk.fingerprint, view, number)
        self._shards: list[np.ndarray] = []
        self._places: dict[int, tuple[int, int]] = {}
        self._opened: set[Path] = set()
        self._open_new()

    def _open_new(self) -> None:
        for file in sorted(set(self._folder.glob(_SHARDS)) - self._opened):
            self._opened.add(file)
            with suppress(OSError, ValueError, EOFError):  # damaged or deleted: its rows are computed again
                self._add(np.load(file), np.load(_outputs_file(file), mmap_mode="r"))

    def _add(self, hashes: np.ndarray, outputs: np.ndarray) -> None:
        self._places.update((key, (len(self._shards), row)) for row, key in enumerate(hashes.tolist()))
        self._shards.append(outputs)

    @property
    def count(self) -> int:
        """Of the images that are cached, from whatever source."""
        return len(self._places)

    def holds(self, hashes: np.ndarray) -> np.ndarray:
        return np.array([key in self._places for key in hashes.tolist()], bool)

    def missing(self, images: Images) -> np.ndarray:
        """The positions of the distinct images that are not cached yet."""
        first = np.sort(np.unique(images.hashes, return_index=True)[1])
        return first[~self.holds(images.hashes[first])]

    def fill(self, images: Images, title: str = "Reading images with the backbone") -> None:
        self._open_new()  # which other processes have written since
        if (team := distributed.current()).size > 1:
            self._fill(images[np.unique(np.concatenate(team.collect(self.missing(images))))], title, team)
            team.wait()
            self._open_new()
        self._fill(images[self.missing(images)], title, distributed.ALONE)

    def _fill(self, todo: Images, title: str, team: distributed.Ranks) -> None:
        """Each rank computes a share of every chunk, and the first on each machine keeps all of it."""
        if not len(todo):
            return
        outputs: list[np.ndarray] = []
        saved, last_save = 0, time.monotonic()
        with bar(title, len(todo)) as advance:
            for start in range(0, len(todo), self.trunk.batch * team.size):
                chunk = todo[start : start + self.trunk.batch * team.size]
                sharing = team if len(chunk) >= team.size else distributed.ALONE
                mine = _compute(self.trunk, chunk[sharing.share()], self.view, self.number)
                outputs.append(collectives.whole(sharing, mine, len(chunk)).cpu().numpy())
                end = start + len(chunk)
                full = len(outputs) * outputs[0].nbytes > _SHARD_BYTES
                if end == len(todo) or full or time.monotonic() - last_save > _SHARD_SECONDS:
                    if team.first_on_machine:
                        self.save(todo.hashes[saved:end], np.concatenate(outputs))
                    outputs, saved, last_save = [], end, time.monotonic()
                advance(len(chunk))

    def save(self, hashes: np.ndarray, outputs: np.ndarray) -> None:
        hashes_file = self._folder / f"{uuid.uuid4().hex}.hashes.npy"
        for file, array in ((_outputs_file(hashes_file), outputs), (hashes_file, hashes)):
            with replacing(file) as temporary:
                np.save(temporary, array)
        with suppress(OSError):  # another command has trimmed the cache just now, so this shard stays in memory
            outputs = np.load(_outputs_file(hashes_file), mmap_mode="r")
        self._opened.add(hashes_file)
        self._add(hashes, outputs)

    def read(self, hashes: np.ndarray) -> np.ndarray:
        """The float16 outputs for at least one image, all of them cached."""
        shards, rows = np.array([self._places[key] for key in hashes.tolist()]).T
        result = np.empty((len(hashes), *self._shards[shards[0]].shape[1:]), np.float16)
        for shard in np.unique(shards):
            result[shards == shard] = self._shards[shard][rows[shards == shard]]
        return result


def _folder_of(fingerprint: str, view: View, number: int) -> Path:
    return cache_folder("features") / fingerprint / hashlib.sha256(f"{view.recipe} {number}".encode()).hexdigest()[:12]


def cached_hashes(fingerprint: str) -> np.ndarray:
    """Of the plain images that a trunk has read. It need not be loaded for that."""
    hashes = [np.empty(0, np.uint64)]
    for file in _folder_of(fingerprint, Plain(), 0).glob(_SHARDS):
        with suppress(OSError, ValueError, EOFError):
            hashes.append(np.load(file))
    return np.concatenate(hashes)


def _outputs_file(hashes_file: Path) -> Path:
    return hashes_file.with_name(hashes_file.name.replace(".hashes.", ".outputs."))


class FeatureCache:
    """The cached views of one trunk."""

    def __init__(self, trunk: Trunk) -> None:
        self.trunk = trunk
        self._views: dict[tuple[View, int], CachedView] = {}

    def view(self, view: View | None = None, number: int = 0) -> CachedView:
        """By default the plain view, which is the one that prediction uses."""
        key = (view or Plain(), number)
        if key not in self._views:
            self._views[key] = CachedView(self.trunk, *key)
        return self._views[key]


def _compute(trunk: Trunk, images: Images, view: View, number: int) -> Tensor:
    draws = [generator(key, view.recipe, number) for key in images.hashes.tolist() if view.draws]
    uniforms = np.array([draw.random(view.draws, np.float32) for draw in draws], np.float32)
    return trunk(view(as_batch(images.pixels(), trunk.engine.device), uniforms.reshape(len(images), view.draws)))


def trunk_outputs(
    trunk: Trunk, cache: FeatureCache | None, images: Images, batch: int, view: View | None = None, number: int = 0
) -> Iterator[Tensor]:
    """The trunk's output for a numbered draw of a view, a batch at a time: the same with a cache as without."""
    cached = cache.view(view, number) if cache and trunk.frozen else None
    if cached:
        cached.fill(images)
    for start in range(0, len(images), batch):
        if cached:
            yield torch.from_numpy(cached.read(images.hashes[start : start + batch])).to(trunk.engine.device)
        else:
            yield _compute(trunk, images[start : start + batch], view or Plain(), number)
