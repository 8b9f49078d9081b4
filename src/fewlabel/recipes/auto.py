"""A run's plan: its recipe, and every setting that the user left open."""

from collections.abc import Callable
from dataclasses import dataclass

from fewlabel.algorithms.registry import own_class
from fewlabel.data.listing import Listing
from fewlabel.recipes.adapted import AdaptedToPool
from fewlabel.recipes.base import Job, Predict, Recipe, Train
from fewlabel.recipes.budget import price, shrink
from fewlabel.recipes.choosing import choose_network
from fewlabel.recipes.draft import Draft
from fewlabel.recipes.learner import Learner
from fewlabel.recipes.options import Options
from fewlabel.recipes.settings import Settings
from fewlabel.recipes.solved_head import SolvedHead
from fewlabel.recipes.speeds import MeasuredSpeeds
from fewlabel.recipes.teacher_student import TeacherStudent
from fewlabel.runtime.clock import Clock

Work = Callable[[Recipe, Listing], list[Job]]
"""Lists all that a command does with a recipe."""


_CACHED_POOL, _CACHED_POOL_FOR_A_CLASS = 6000, 200  # behind a frozen trunk, a larger pool gains little


@dataclass(frozen=True)
class Plan:
    """Finished: nothing in it is left open."""

    recipe: Recipe
    jobs: list[Job]
    seconds: float | None = None
    """The expected time from now. None where the settings fix the work, and nothing was measured."""
    image_seconds: float | None = None
    """What the finished model will take for an image, if that was measured."""

    @property
    def settings(self) -> Settings:
        return self.recipe.learner.settings

    @property
    def pool(self) -> int:
        """How many of the pool's images are needed."""
        trained = (job.pool for job in self.jobs if isinstance(job, Train))
        predicted = (job.count for job in self.jobs if isinstance(job, Predict) and job.part == "pool")
        return max([self.settings.run.pool_limit, *trained, *predicted])


def recipe_for(learner: Learner) -> Recipe:
    settings = learner.settings
    if settings.own_recipe or settings.run.recipe != "auto":
        return own_class(settings.own_recipe or settings.run.recipe, Recipe)(learner)
    if settings.method.solved:
        return SolvedHead(learner)
    return (TeacherStudent if settings.method.taught else AdaptedToPool)(learner)


def make_plan(options: Options, listing: Listing, clock: Clock, work: Work) -> Plan:
    """With ``steps`` given, nothing depends on a measurement, so the same command always trains the same model."""
    draft, counts = Draft(options, listing, clock, lambda learner: work(recipe_for(learner), listing)), listing.counts
    backbone = choose_network(draft)
    settings, timed = draft.settings(), draft.is_open("steps")
    draft.default(steps=settings.enough_steps(counts.labelled, counts.pool))
    solved = settings.method.solved and settings.method.uses_pool()
    pool = counts.pool if solved else min(counts.pool, draft.settings().run.steps * settings.pool_batch)
    if solved or (timed and settings.tuning.cached and (settings.tuning.head_only or settings.method.taught)):
        pool = min(pool, max(_CACHED_POOL, _CACHED_POOL_FOR_A_CLASS * len(listing.classes)))
    draft.default(pool_limit=pool)

    def plan(settings: Settings) -> Plan:
        recipe = recipe_for(Learner(settings, backbone, listing.classes))
        return Plan(recipe, work(recipe, listing))

    if not timed:
        return plan(draft.settings())
    speeds = MeasuredSpeeds(listing, settings.run.side, min(0.4 * settings.run.minutes, 3.0))

    def seconds(settings: Settings) -> float:
        return price(plan(settings).jobs, speeds).total

    seconds(wanted := draft.settings())  # the measuring is done before the time that is left is read
    fitted = plan(shrink(wanted, "pool_limit" in options.values, seconds, draft.seconds_left))
    expected = seconds(fitted.settings) + draft.closing
    return Plan(fitted.recipe, fitted.jobs, expected, speeds.predicting(fitted.recipe.learner))
