"""How long the parts of a run take on this machine, measured on a few of the user's images."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewlabel.algorithms.step import Role
from fewlabel.augment.views import Plain, View
from fewlabel.data.listing import Listing
from fewlabel.networks.devices import Engine
from fewlabel.networks.trunk import as_batch
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.learner import Learner
from fewlabel.training.feeds import cached_draws
from fewlabel.training.loop import Trainer


@dataclass(frozen=True)
class Costs:
    """Seconds, with nothing cached."""

    decode: float
    """For an image."""
    trunk: float
    """For one view of an image behind a frozen trunk, and else zero."""
    tail: float
    """To predict an image from the trunk's output."""
    step: float
    """With every pseudo-label accepted."""
    baseline_step: float
    labelled_views: int
    """Cached views of each labelled image that the method reads, the plain one included."""
    pool_views: int
    views: frozenset[tuple[Role, View, int]] = frozenset()
    """Which numbered draws those are, so that a study can count once the ones that its methods share."""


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


def backbone_seconds(backbone: Backbone, batch: Tensor, patience: float) -> float:
    """For one image through the whole backbone."""
    return seconds_for(lambda: backbone.pooled(backbone.trunk(batch)), backbone.engine, patience) / len(batch)


class _TrialFeed:
    """Serves one batch over and over, and notes which views a method would have had cached."""

    def __init__(self, backbone: Backbone, batch: Tensor) -> None:
        self.trunk, self.batch, self.cached = backbone.trunk, batch, backbone.trunk(batch)
        self.copies: dict[tuple[Role, View], int] = {}

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        index = torch.from_numpy(rows % len(self.batch)).to(self.batch.device)
        if not self.trunk.frozen:
            return self.trunk(view(self.batch[index], uniforms[:, : view.draws]))
        self.copies[role, view] = max(copy + 1, self.copies.get((role, view), 0))
        return self.cached[index]


def measure_costs(learner: Learner, listing: Listing, patience: float) -> Costs:
    """``patience`` is about the time to spend on each of the few measurements."""
    run, backbone = learner.settings.run, learner.backbone
    batch = sample_batch(backbone, listing, run.side)
    feed, engine = _TrialFeed(backbone, batch), backbone.engine

    def step_seconds(trained: Learner) -> float:
        labels = np.arange(listing.counts.labelled) % len(learner.classes)
        method = trained.method(labels, max(listing.counts.pool, 1))
        network = backbone.network(len(learner.classes), run.seed)
        trainer = Trainer(network, method, feed, labels, trained.training(len(labels)))
        with torch.random.fork_rng(devices=[]):
            return seconds_for(
                lambda: trainer.step(0, skip_rejected=False), engine, patience / (4 if network.head_only else 1)
            )

    def views(role: Role, count: int) -> set[tuple[Role, View, int]]:
        asked = [(view, max(count, min(copies, 2))) for (of, view), copies in feed.copies.items() if of == role]
        draws = [draw for view, n in [(Plain(), 1), *asked] for draw in cached_draws(backbone.cache, view, n)]
        return {(role, draw.view, draw.number) for draw in draws}

    step = step_seconds(learner)
    baseline_step = step_seconds(learner.labels_only()) if learner.settings.method.uses_pool() else step
    labelled_views, pool_views = views("labelled", run.labelled_views), views("pool", run.pool_views)
    return Costs(
        decode=listing.seconds_per_image(run.side),
        trunk=seconds_for(lambda: backbone.trunk(batch), engine, patience) / len(batch) if run.cached else 0.0,
        tail=seconds_for(lambda: backbone.pooled(feed.cached), engine, 0) / len(batch),
        step=step,
        baseline_step=baseline_step,
        labelled_views=len(labelled_views),
        pool_views=len(pool_views),
        views=frozenset(labelled_views | pool_views),
    )
