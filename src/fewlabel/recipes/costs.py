"""How long the parts of a run take on this machine, measured on a few of the user's images."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from fewlabel.algorithms.step import Role
from fewlabel.augment.views import Plain, View
from fewlabel.data.listing import Listing
from fewlabel.networks.devices import Engine
from fewlabel.networks.trunk import as_batch
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.learner import Learner
from fewlabel.runtime.transfer import to_device
from fewlabel.training.feeds import cached_draws
from fewlabel.training.loop import step_seconds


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
    teacher: float = 0.0
    """For an image through the backbone of a teacher that has one of its own."""
    teacher_training: float = 0.0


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
        index = to_device(rows % len(self.batch), self.batch.device)
        if not self.trunk.frozen:
            return self.trunk(view(self.batch[index], uniforms[:, : view.draws]))
        self.copies[role, view] = max(copy + 1, self.copies.get((role, view), 0))
        return self.cached[index]


def measure_costs(learner: Learner, listing: Listing, patience: float) -> Costs:
    """``patience`` is about the time to spend on each of the few measurements."""
    run, backbone, taught = learner.settings.run, learner.backbone, learner.settings.method.taught
    batch = sample_batch(backbone, listing, run.side)
    feed, engine = _TrialFeed(backbone, batch), backbone.engine

    def step_of(trained: Learner, feed: _TrialFeed) -> float:
        labels, pool = np.arange(listing.counts.labelled) % len(learner.classes), max(listing.counts.pool, 1)
        method = trained.method(labels, pool, teachings=np.zeros((pool, len(learner.classes))))
        network = trained.backbone.network(len(learner.classes), run.seed)
        share = 0.25 if network.head_only else 1.0
        return step_seconds(network, method, feed, labels, trained.training(len(labels)), share * patience)

    def views(role: Role, count: int) -> set[tuple[Role, View, int]]:
        asked = [(view, max(count, min(copies, 2))) for (of, view), copies in feed.copies.items() if of == role]
        plain = [] if taught and role == "pool" else [(Plain(), 1)]
        draws = [draw for view, n in [*plain, *asked] for draw in cached_draws(backbone.cache, view, n)]
        return {(role, draw.view, draw.number) for draw in draws}

    step = step_of(learner, feed)
    baseline_step = step_of(learner.labels_only(), feed) if learner.settings.method.uses_pool() else step
    labelled_views, pool_views = views("labelled", run.labelled_views), views("pool", run.pool_views)
    tail_patience = 0.0 if run.tune == "head" else patience / 3
    costs = Costs(
        decode=listing.seconds_per_image(run.side),
        trunk=seconds_for(lambda: backbone.trunk(batch), engine, patience) / len(batch) if run.cached else 0.0,
        tail=seconds_for(lambda: backbone.pooled(feed.cached), engine, tail_patience) / len(batch),
        step=step,
        baseline_step=baseline_step,
        labelled_views=len(labelled_views),
        pool_views=len(pool_views),
        views=frozenset(labelled_views | pool_views),
    )
    if not taught or (teacher := learner.teacher(listing.counts.labelled)) is learner:
        return costs
    teacher_step = step_of(teacher.labels_only(), _TrialFeed(teacher.backbone, batch))
    whole = costs.trunk + costs.tail
    return replace(costs, teacher=whole, teacher_training=teacher.settings.run.steps * teacher_step)
