"""The ``auto`` recipe: settles every setting that the user left open, so that the run fits its time budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fewlabel.algorithms.supervised import Supervised
from fewlabel.data.labels.names import match_names
from fewlabel.data.listing import Counts, Listing
from fewlabel.errors import FewlabelError
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.costs import Costs, measure_costs
from fewlabel.recipes.defaults import (
    FACE_INNER_LAYERS,
    PAPER,
    PAPER_DIFFERENCES,
    enough_steps,
    pool_batch,
    tuning_defaults,
)
from fewlabel.recipes.learner import STARTING_SAMPLE, Learner
from fewlabel.recipes.pool_study import INNER_FOLDS, INNER_STEPS
from fewlabel.recipes.select_backbone import choose_backbone, load_backbone, shows_faces
from fewlabel.recipes.settings import Settings
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import duration, say

_FILL = 0.92  # of the time that is left: speeds measured in a second are good to a few per cent
_CLOSING_SECONDS = 6.0  # saving the model, loading it again, and the report
_LEAST_STEPS = 20
_NEEDS_POOL = "needs unlabelled images. Name some with --unlabelled, or hide some labels with --labels-per-class."
_HEAD_POOL_FOR_A_CLASS, _HEAD_POOL = 200, 6000  # behind a frozen trunk, a larger pool gains little


@dataclass(frozen=True)
class Demand:
    """What a verb needs done beyond ``train``'s own work."""

    whole_pool: bool = False
    """Every pool image is decoded and predicted, however many of them training uses."""
    seconds: Callable[[Costs, Settings, Listing], float] = lambda costs, settings, listing: 0.0


@dataclass(frozen=True)
class Plan:
    learner: Learner
    costs: Costs | None = None
    """None where the settings fix the work, and nothing was measured."""
    seconds: float | None = None
    """The expected time from now."""


def make_plan(
    settings: Settings,
    listing: Listing,
    clock: Clock,
    auto_method: bool,
    demand: Demand | None = None,
    may_tune: bool = False,
) -> Plan:
    """With ``steps`` given, nothing depends on a measurement, so the same command always trains the same model.

    ``may_tune`` lets the plan put a tuned network in place of the default head.
    """
    demand, counts = demand or Demand(), listing.counts
    if settings.method.uses_pool() and not counts.pool:
        raise FewlabelError(f"--method {settings.run.method} {_NEEDS_POOL}")
    if demand.whole_pool and not counts.pool:
        raise FewlabelError(f"This command {_NEEDS_POOL}")
    settings = _first_defaults(settings, listing, auto_method)

    def seconds_left() -> float:
        return (60 * settings.run.minutes - clock.seconds - _CLOSING_SECONDS) * _FILL

    timed = not settings.given("steps")
    if not settings.given("backbone") or settings.run.backbone == "auto":
        images = _least_images(settings, listing, demand)
        seconds = 0.85 * seconds_left() - 15 if timed else None
        settings = choose_backbone(settings, listing, images, seconds, may_tune, counts.pool * demand.whole_pool)
    settings = _checking_defaults(settings, listing.counts, auto_method)
    backbone = load_backbone(settings, listing)
    settings = _backbone_defaults(settings, backbone, listing)

    steps = enough_steps(settings, counts.labelled, counts.pool) if timed else settings.run.steps
    pool = min(counts.pool, steps * pool_batch(settings))
    if timed and (settings.run.tune == "head" or settings.method.taught) and settings.run.cached:
        pool = min(pool, max(_HEAD_POOL, _HEAD_POOL_FOR_A_CLASS * len(listing.classes)))
    wanted = settings.with_defaults(steps=steps, pool_limit=pool)
    if not timed:
        return Plan(Learner(wanted, backbone, listing.classes))
    costs = measure_costs(Learner(wanted, backbone, listing.classes), listing, min(0.4 * settings.run.minutes, 3.0))
    budget, unavoidable = seconds_left(), expected_seconds(wanted.changed(steps=0), listing, costs, demand)
    if demand.whole_pool and unavoidable > budget:  # the run is late anyway, and starving its training saves little
        budget = 1.1 * unavoidable
    fitted = _shrink(
        wanted, settings.given("pool_limit"), lambda s: expected_seconds(s, listing, costs, demand), budget
    )
    return Plan(
        Learner(fitted, backbone, listing.classes),
        costs,
        expected_seconds(fitted, listing, costs, demand) + _CLOSING_SECONDS,
    )


def _first_defaults(settings: Settings, listing: Listing, auto_method: bool) -> Settings:
    run, counts = settings.run, listing.counts
    settings = replace(settings, data=settings.data.model_copy(update={"pixel_range": listing.settings.pixel_range}))
    if run.preset == "paper":
        if settings.extra is None:
            say(PAPER_DIFFERENCES)
        protocol = {key: value for key, value in PAPER.items() if key != "steps" or not settings.given("minutes")}
        settings = settings.with_defaults(**protocol, size=min(max(listing.natural_side, 32), 224))
    if run.class_shares:
        names = match_names(run.class_shares, listing.classes)
        if sorted(names.values()) != sorted(listing.classes) or len(names) != len(run.class_shares):
            raise FewlabelError(f"class_shares needs one share for each class: {', '.join(listing.classes)}.")
        settings = settings.changed(class_shares={names[name]: share for name, share in run.class_shares.items()})
    if auto_method and run.tune == "head" and counts.pool:
        settings = settings.with_defaults(screen_pool=True, estimate_shares=not run.class_shares)
    return settings.with_defaults(mirror=listing.mirror)


def _checking_defaults(settings: Settings, counts: Counts, auto_method: bool) -> Settings:
    """A head is cheap to train again for every fold of the labels. A tuned network is not, so its teacher stands in."""
    run, needs_estimate = settings.run, not (counts.test or counts.validation)
    if run.held_folds > run.folds:
        raise FewlabelError(f"held_folds cannot be more than folds, which is {run.folds}.")
    if settings.given("held_folds"):
        return settings
    if run.tune == "head":
        return settings.changed(held_folds=run.folds * (needs_estimate or (auto_method and not counts.validation)))
    if needs_estimate and (auto_method or run.held_by == "teacher") and settings.method.taught:
        return settings.changed(held_folds=run.folds, held_by="teacher")
    return settings.changed(held_folds=int(needs_estimate))


def _backbone_defaults(settings: Settings, backbone: Backbone, listing: Listing) -> Settings:
    size, engine = backbone.architecture.size, backbone.trunk.engine
    if settings.run.dtype == "int8" and engine.precision != "int8":
        raise FewlabelError("dtype=int8 needs a frozen transformer: use --tune head or last:N with one.")
    settings = settings.changed(size=size, device=str(engine.device), dtype=engine.precision)
    settings = settings.with_defaults(side=max(4, min(listing.natural_side, size)))
    if backbone.zero_shot is None:
        if settings.run.name_prior:
            raise FewlabelError("name_prior needs a pretrained CLIP backbone.")
    else:
        from fewlabel.networks.text_prior import names_say_something

        faces = settings.run.face_prompts if settings.given("face_prompts") else shows_faces(backbone, listing)
        settings = settings.with_defaults(face_prompts=faces, name_prior=names_say_something(listing.classes))
        if faces and settings.run.tune == "head" and not settings.given("inner_layers"):
            settings = settings.changed(inner_layers=FACE_INNER_LAYERS)
            backbone.divide("head", FACE_INNER_LAYERS)
    if settings.run.cached and not backbone.pretrained and settings.own is None:
        say(f"{settings.run.backbone} has no pretrained weights, so its frozen part stays random.")
    return settings.with_defaults(**tuning_defaults(settings, backbone.architecture, engine.device.type == "cpu"))


def _least_pool(settings: Settings, pool: int, classes: int) -> int:
    """Enough to estimate class shares, and for each class to form a cluster."""
    return min(pool, max(1500, 100 * classes)) if settings.method.uses_pool() else 0


def _least_images(settings: Settings, listing: Listing, demand: Demand) -> float:
    """The passes through the backbone that are worth having before a stronger backbone is."""
    run, counts = settings.run, listing.counts
    pool = run.pool_limit if settings.given("pool_limit") else _least_pool(settings, counts.pool, len(listing.classes))
    views = 1 if run.method == "self-training" else 3 * run.pool_views
    images = counts.test + counts.validation + counts.labelled * run.labelled_views + min(pool, counts.pool) * views
    return images + (counts.pool - pool if demand.whole_pool else 0) + (0 if run.tune == "head" else 50_000)


def expected_seconds(settings: Settings, listing: Listing, costs: Costs, demand: Demand) -> float:
    run, counts = settings.run, listing.counts
    pool, scored = min(run.pool_limit, counts.pool), counts.test + counts.validation
    unused = counts.pool - pool if demand.whole_pool else 0
    decoding = (counts.labelled + pool + unused + scored) * costs.decode
    reading = (counts.labelled * costs.labelled_views + pool * costs.pool_views + unused + scored) * costs.trunk

    by_model = run.held_folds * (run.held_by == "model")
    baselines = run.baseline and settings.method is not Supervised and bool(scored or run.held_by == "model")
    baseline_fits = baselines * (1 + (0 if scored else by_model))
    fits = 1 + by_model
    training = run.steps * (fits * costs.step + baseline_fits * costs.baseline_step)
    started = (
        0
        if run.tune == "scratch"
        else (fits + baseline_fits) * (STARTING_SAMPLE + min(counts.labelled, STARTING_SAMPLE))
    )
    predicted = started + (1 + baselines) * (scored + counts.labelled * by_model / run.folds)
    studying = _studying_seconds(settings, counts, costs, pool)
    return decoding + reading + training + predicted * costs.tail + studying + demand.seconds(costs, settings, listing)


def _studying_seconds(settings: Settings, counts: Counts, costs: Costs, pool: int) -> float:
    """For screening the pool, estimating its class shares, and a teacher."""
    run = settings.run
    screening = (1 + run.held_folds) * (0.3 + pool / 5000) * run.screen_pool
    quick_fits = INNER_FOLDS * INNER_STEPS * (run.estimate_shares or run.screen_pool)
    if not settings.method.taught:
        return screening + (1 + run.held_folds) * quick_fits * run.steps * costs.baseline_step
    checks = run.held_folds * (run.folds if run.held_by == "model" else quick_fits + 3)
    training = (run.folds + checks) * (costs.teacher_training or run.steps * costs.baseline_step)
    return screening + training + (counts.labelled + pool) * costs.teacher + STARTING_SAMPLE * costs.tail


def _shrink(wanted: Settings, pool_is_given: bool, seconds: Callable[[Settings], float], budget: float) -> Settings:
    """Cut steps and pool by one factor until the run fits. A head's steps are cheap, so they are cut last."""
    run = wanted.run

    def scaled(factor: float) -> Settings:
        steps = round(run.steps * (min(1.0, 8 * factor) if run.tune == "head" else factor))
        pool = max(round(run.pool_limit * factor), min(run.pool_limit, 100))
        if not run.cached:  # fresh pixels cost only their decoding, so the pool need only match the steps
            pool = min(run.pool_limit, max(steps, _LEAST_STEPS) * pool_batch(wanted))
        least = min(run.steps, 100 if run.tune == "head" else _LEAST_STEPS)
        return wanted.changed(steps=max(steps, least), pool_limit=run.pool_limit if pool_is_given else pool)

    if seconds(wanted) <= budget:
        return wanted
    low, high = 0.0, 1.0
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if seconds(scaled(middle)) <= budget else (low, middle)
    return scaled(low)


def announce(plan: Plan, listing: Listing, clock: Clock) -> None:
    run, counts = plan.learner.settings.run, listing.counts
    pool = f" and {min(run.pool_limit, counts.pool):,} of {counts.pool:,} unlabelled" if run.pool_limit else ""
    say(
        f"Plan: {run.method} for {run.steps:,} steps on {counts.labelled:,} labelled{pool} images; {run.backbone} at "
        f"{run.size} px, tune {run.tune}{', with the class names as a prior' * run.name_prior}; "
        f"{run.device}, {run.dtype}."
    )
    if plan.seconds is not None:
        say(f"Expected to finish in about {duration(plan.seconds)} or sooner.")
        if clock.seconds + plan.seconds > 63 * run.minutes:
            say(f"That is over the budget of {run.minutes:g} min: the least that this job needs does not fit into it.")
