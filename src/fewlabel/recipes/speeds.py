"""How long the parts of a run take on this machine: measured on a few of the user's images, or estimated."""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from torch import Tensor

from fewlabel.algorithms.settings import StrongSettings
from fewlabel.algorithms.step import Role
from fewlabel.augment.views import View, Weak
from fewlabel.data.listing import Listing
from fewlabel.networks.devices import Engine
from fewlabel.networks.trunk import as_batch
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.jobs import Part
from fewlabel.recipes.learner import Learner
from fewlabel.runtime.transfer import to_device
from fewlabel.training.feeds import cached_draws
from fewlabel.training.loop import step_seconds

_BLOCKS = 12  # of the backbones that are chosen among
_HEAD_STEP = 0.003  # seconds
_SOLVING_IMAGE, _SOLVING_CLASS, _SOLVING_LABEL = 6e-5, 1e-6, 2e-4  # seconds


@dataclass
class Speeds:
    """Seconds, estimated from the time that an image takes through a backbone which has not been loaded."""

    image: float
    cached: Mapping[Part, np.ndarray] = field(default_factory=dict)
    """Which images of each part the wholly frozen backbone has read."""

    def decoding(self, part: Part, count: int) -> float:
        return 0.0

    def reading(self, learner: Learner, part: Part, view: Any, count: int) -> float:
        """For a view of the first ``count`` images of a part, through the frozen trunk."""
        counts_cache = learner.settings.tuning.head_only and view == ("weak", 0) and part in self.cached
        new = count - (int(self.cached[part][:count].sum()) if counts_cache else 0)
        return new * (self.image - self.tail(learner))

    def predicting(self, learner: Learner) -> float:
        """For an image that is not cached."""
        return self.image

    def solving(self, learner: Learner, labelled: int, pool: int) -> float:
        """For a head that is solved at once."""
        return (labelled + pool) * (_SOLVING_IMAGE + _SOLVING_CLASS * len(learner.classes)) + labelled * _SOLVING_LABEL

    def tail(self, learner: Learner) -> float:
        """To predict an image from the trunk's output."""
        return self.image * learner.settings.tuning.trained_share(_BLOCKS)

    def step(self, learner: Learner) -> float:
        """With every pseudo-label accepted. An image takes about three passes, and is never trained in int8."""
        settings, passes = learner.settings, 5 if learner.backbone.engine.precision == "int8" else 3.5
        return _HEAD_STEP + (settings.run.batch_size + settings.pool_batch) * passes * self.tail(learner)

    def views(self, learner: Learner, role: Role) -> list[Hashable]:
        """The cached views that the method reads."""
        run, method = learner.settings.run, learner.settings.method
        if role == "labelled" or not issubclass(method.Settings, StrongSettings):
            return self.weak_views(learner, run.labelled_views if role == "labelled" else 1)
        return [*self.weak_views(learner, run.pool_views * (not method.taught)), *range(run.pool_views)]

    def weak_views(self, learner: Learner, count: int) -> list[Hashable]:
        """The first is the plain image."""
        return [("weak", number) for number in range(count)]


class MeasuredSpeeds(Speeds):
    """Each speed is measured when it is first needed, for about ``patience`` seconds. Cached work costs nothing."""

    def __init__(
        self, listing: Listing, side: int, patience: float, like: Self | None = None, count_cache: bool = True
    ) -> None:
        """``like`` has measured the same network on other images of the kind."""
        self._listing, self._side, self._patience, self._count_cache = listing, side, patience, count_cache
        self._known: dict[Hashable, Any] = like._known if like else {}
        self._cached: dict[Hashable, np.ndarray] = {}

    def decoding(self, part: Part, count: int) -> float:
        new = count - int(np.count_nonzero(self._hashes[part][:count]))
        return new and new * self._once("decoding", lambda: self._listing.seconds_per_image(self._side))

    def reading(self, learner: Learner, part: Part, view: Any, count: int) -> float:
        backbone, key = learner.backbone, _network(learner)
        if (key, part, view) not in self._cached:
            self._cached[key, part, view] = backbone.cache.view(*view).holds(self._hashes[part])
        new = count - int(self._cached[key, part, view][:count].sum())
        return new and new * self._trunk(learner)

    def predicting(self, learner: Learner) -> float:
        return self._trunk(learner) + self.tail(learner)

    def _trunk(self, learner: Learner) -> float:
        backbone = learner.backbone
        return self._once((_network(learner), "trunk"), lambda: self._each(backbone, backbone.trunk, self._patience))

    def tail(self, learner: Learner) -> float:
        backbone = learner.backbone
        if learner.settings.tuning.head_only:
            return 0.0

        def measure() -> float:
            output = self._feed(learner).cached
            return self._each(backbone, lambda _: backbone.pooled(output), self._patience / 3)

        return self._once((_network(learner), "tail"), measure)

    def step(self, learner: Learner) -> float:
        return self._trial(learner)[0]

    def views(self, learner: Learner, role: Role) -> list[Hashable]:
        run, asked = learner.settings.run, self._trial(learner)[1].items()
        count = run.labelled_views if role == "labelled" else run.pool_views
        return [
            draw
            for (of, view), copies in asked
            if of == role
            for draw in _draws(learner, view, max(count, min(copies, 2)))
        ]

    def weak_views(self, learner: Learner, count: int) -> list[Hashable]:
        return _draws(learner, Weak(learner.settings.run.mirror), count)

    @cached_property
    def _hashes(self) -> dict[Part, np.ndarray]:
        hashes = hashes_by_part(self._listing, self._side)
        return {part: values * np.uint64(self._count_cache) for part, values in hashes.items()}

    def _once(self, key: Hashable, measure: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = measure()
        return self._known[key]

    def _each(self, backbone: Backbone, work: Callable[[Tensor], object], patience: float) -> float:
        batch = sample_batch(backbone, self._listing, self._side)
        return seconds_for(lambda: work(batch), backbone.engine, patience) / len(batch)

    def _feed(self, learner: Learner) -> "_TrialFeed":
        backbone = learner.backbone
        return self._once(
            (_network(learner), "feed"), lambda: _TrialFeed(backbone, sample_batch(backbone, self._listing, self._side))
        )

    def _trial(self, learner: Learner) -> tuple[float, dict[tuple[Role, View], int]]:
        """The time of a step, and how many draws of each view it asks for."""
        settings, counts, classes = learner.settings, self._listing.counts, len(learner.classes)

        def measure() -> tuple[float, dict[tuple[Role, View], int]]:
            labels, pool, feed = (
                np.arange(counts.labelled or classes) % classes,
                max(counts.pool, 1),
                self._feed(learner),
            )
            method, feed.copies = learner.method(labels, pool, teachings=np.zeros((pool, classes))), {}
            network = learner.backbone.network(classes, settings.run.seed)
            patience = self._patience * (0.25 if network.head_only else 1.0)
            return step_seconds(network, method, feed, labels, learner.training(len(labels)), patience), feed.copies

        sizes = [value for value in settings.method_settings.model_dump().values() if type(value) is int]
        return self._once((_network(learner), settings.method, settings.run.passes, *sizes), measure)


def hashes_by_part(listing: Listing, side: int) -> dict[Part, np.ndarray]:
    """Of the pixels of each part's images in the order of their use, or 0 for one that is not decoded yet."""
    stored = listing.stored_hashes(side)
    return {"labelled": stored[0], "pool": stored[1], "scored": np.concatenate(stored[2:])}


def _network(learner: Learner) -> Hashable:
    return learner.settings.tuning, learner.settings.run.inner_layers


def _draws(learner: Learner, view: View, count: int) -> list[Hashable]:
    cached = learner.settings.tuning.cached
    return [(draw.view, draw.number) for draw in cached_draws(learner.backbone.cache, view, count)] if cached else []


def seconds_for(work: Callable[[], object], engine: Engine, patience: float) -> float:
    """The mean time of a call, after one to warm up and over about ``patience`` seconds."""
    work()
    engine.wait()
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < patience:
        work()
        engine.wait()
        calls += 1
    return (time.perf_counter() - start) / calls


def sample_batch(backbone: Backbone, listing: Listing, side: int) -> Tensor:
    return as_batch(listing.sample(backbone.trunk.batch, side), backbone.engine.device)


class _TrialFeed:
    """Serves one batch over and over, and notes which views a method would have had cached."""

    def __init__(self, backbone: Backbone, batch: Tensor) -> None:
        self.trunk, self.batch, self.cached = backbone.trunk, batch, backbone.trunk(batch)
        self.copies: dict[tuple[Role, View], int] = {}

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        index = to_device(rows % len(self.batch), self.batch.device)
        if not self.trunk.frozen:
            return self.trunk(view(self.batch[index], uniforms[:, : view.draws]))
        self.copies[role, view] = max(copy + 1, self.copies.get((role, view), 0))
        return self.cached[index]
