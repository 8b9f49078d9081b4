"""The one place that prices work, and cuts a plan to fit its time."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from fewlabel.recipes.jobs import Compare, Job, Part, Predict, Train
from fewlabel.recipes.learner import Learner
from fewlabel.recipes.settings import Settings
from fewlabel.recipes.speeds import Speeds

_HANDLING, _STARTING = 1e-5, 0.1  # seconds beyond the network's own, for a predicted image and for a training


@dataclass(frozen=True)
class Price:
    """In seconds."""

    own: float
    reading: dict[tuple[Part, Hashable], float]
    """To decode a part of the images, and to put a view of it through a trunk. The cache keeps it for other runs."""

    @property
    def total(self) -> float:
        return self.own + sum(self.reading.values())


def price(jobs: Iterable[Job], speeds: Speeds) -> Price:
    """An image is decoded once and passes a trunk once for each view, however many jobs need it."""
    own, decoded = 0.0, dict[Part, int]()
    viewed: dict[tuple[Part, Hashable, Hashable], tuple[int, Learner]] = {}

    def read(learner: Learner, part: Part, count: int, views: Iterable[Hashable]) -> None:
        decoded[part] = max(decoded.get(part, 0), count)
        for view in views if learner.settings.tuning.cached else ():
            key = part, (learner.settings.tuning, learner.settings.run.inner_layers), view
            viewed[key] = max(viewed.get(key, (0,))[0], count), learner

    for job in jobs:
        if isinstance(job, Compare):
            own += job.count * job.seconds
        elif isinstance(job, Predict) and job.count:
            own += job.count * job.views * (speeds.tail(job.learner) + _HANDLING)
            read(job.learner, job.part, job.count, speeds.weak_views(job.learner, job.views))
        elif isinstance(job, Train) and job.learner.settings.method.solved:
            own += speeds.solving(job.learner, job.labelled, job.pool)
            read(job.learner, "labelled", job.labelled, speeds.weak_views(job.learner, 1))
            read(job.learner, "pool", job.pool, speeds.weak_views(job.learner, 1))
        elif isinstance(job, Train):
            own += job.learner.settings.run.steps * speeds.step(job.learner) + _STARTING
            read(job.learner, "labelled", job.labelled, speeds.views(job.learner, "labelled"))
            read(job.learner, "pool", job.pool, speeds.views(job.learner, "pool"))
    reading: dict[tuple[Part, Hashable], float] = {
        (part, None): speeds.decoding(part, count) for part, count in decoded.items()
    }
    for (part, trunk, view), (count, learner) in viewed.items():
        reading[part, (trunk, view)] = speeds.reading(learner, part, view, count)
    return Price(own, reading)


def shrink(wanted: Settings, pool_is_given: bool, seconds: Callable[[Settings], float], budget: float) -> Settings:
    """Cut steps and pool by one factor until the run fits. A head's steps are cheap, so they are cut last."""
    run, tuning = wanted.run, wanted.tuning

    def scaled(factor: float) -> Settings:
        steps = round(run.steps * (min(1.0, 8 * factor) if tuning.head_only else factor))
        steps = max(steps, min(run.steps, tuning.least_steps))
        pool = max(round(run.pool_limit * factor), min(run.pool_limit, 100))
        if not tuning.cached:  # fresh pixels cost only their decoding, so the pool need only match the steps
            pool = min(run.pool_limit, steps * wanted.pool_batch)
        return wanted.changed(steps=steps, pool_limit=run.pool_limit if pool_is_given else pool)

    if (least := seconds(scaled(0))) > budget:  # the run is late anyway, and starving its training would save little
        budget = 1.1 * least
    if seconds(wanted) <= budget:
        return wanted
    low, high = 0.0, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if seconds(scaled(middle)) <= budget else (low, middle)
    return scaled(low)
