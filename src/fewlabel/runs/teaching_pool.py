"""Labelling a run's pool for a small model: by the run's model, or where that is too slow, by an assistant."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.listing import Listing
from fewlabel.model.classifier import Model
from fewlabel.recipes.auto import make_plan
from fewlabel.recipes.base import Job, Predict, Recipe
from fewlabel.recipes.speeds import seconds_for
from fewlabel.runs.reopen import reopen
from fewlabel.runs.request import SOURCE_KEYS, read_config
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import say

_PLENTY = 30_000
_ENOUGH = 0.6  # of that, or of the pool. With fewer images, a student loses more than it would by a weaker teacher.


def label_pool(
    run: Path, teacher: Model, listing: Listing, given: Mapping[str, Any], seconds: float | None
) -> tuple[int, dict[str, np.ndarray]]:
    """How many of the pool's first images were read in these seconds, and each usable one's calibrated logits."""
    # A tuned model's cache holds every token of an image: too much to fill for one pass over the pool.
    labeller, clock = teacher if teacher.network.head_only else replace(teacher, cache=None), Clock()
    limit = int(given["pool_limit"]) if "pool_limit" in given else _affordable(labeller, listing, seconds)
    wanted, pretrained = min(listing.counts.pool, _PLENTY), teacher.trunk.frozen and teacher.card.tune != "scratch"
    if seconds and pretrained and "pool_limit" not in given and limit < _ENOUGH * wanted:
        assisted, logits = _by_assistant(run, labeller, listing, given, wanted, seconds, clock)
        if logits:
            return assisted, logits
    pool = listing.load(teacher.card.side, limit).pool
    say(f"The run's model labels {len(pool):,} of {listing.counts.pool:,} unlabelled images for the small one.")
    return limit, _by_key(labeller, pool)


def _by_assistant(
    run: Path, teacher: Model, listing: Listing, given: Mapping[str, Any], wanted: int, seconds: float, clock: Clock
) -> tuple[int, dict[str, np.ndarray]]:
    """A head on the strongest backbone that can read the pool in time. It learns from the run's labels, and from what
    the run's model makes of the images that it has cached. Those keep the logits of the run's model."""
    known = _cached(teacher, listing)
    saved = {key: value for key, value in read_config(run / "settings.toml").items() if key == "descriptions"}
    options = saved | {key: given[key] for key in given.keys() & {*SOURCE_KEYS, "device"}}
    request, listing = reopen(run, teacher.classes, options | {"tune": "head", "minutes": max(seconds, 1) / 60})

    def jobs(recipe: Recipe, listing: Listing) -> list[Job]:
        return [*recipe.jobs(listing.counts.labelled + len(known), 0), Predict(recipe.learner, "pool", wanted)]

    plan = make_plan(request, listing, clock, jobs)
    if plan.image_seconds is None or (limit := min(wanted, int((seconds - clock.seconds) / plan.image_seconds))) < 1:
        return 0, {}
    data, settings = listing.load(plan.settings.run.side, limit), plan.settings.run
    say(
        f"The run's model is too slow for the pool. It teaches an assistant, {settings.backbone} at "
        f"{settings.size} px, which labels {len(data.pool):,} of {listing.counts.pool:,} unlabelled images."
    )
    taught = _by_key(teacher, known)
    is_known = np.array([key in taught for key in data.pool.keys], bool)
    guesses = [int(taught[key].argmax()) for key in data.pool.keys[is_known]]
    labelled = Images.join([data.labelled, data.pool[is_known].with_labels(guesses, "model")])
    learner = plan.recipe.learner.changed(estimate_shares=True)
    assistant = learner.train(labelled, learner.whole(data.pool[~is_known][: settings.pool_limit])).model
    assistant = assistant.as_balanced() if teacher.card.balanced else assistant
    return limit, _by_key(assistant, data.pool) | taught


def _by_key(model: Model, images: Images) -> dict[str, np.ndarray]:
    return dict(zip(images.keys, model.logits(images) / model.card.temperature, strict=True))


def _cached(teacher: Model, listing: Listing) -> Images:
    """The pool images that the teacher has read before."""
    count = teacher.cache.view().count if teacher.cache else 0
    pool = listing.load(teacher.card.side, min(count, listing.counts.pool)).pool
    return pool[teacher.cache.view().holds(pool.hashes)] if teacher.cache else pool


def _affordable(teacher: Model, listing: Listing, seconds: float | None) -> int:
    """How many pool images the teacher can label in this time. Those that it has cached cost nothing."""
    if seconds is None:
        return listing.counts.pool
    uncached, sample = replace(teacher, cache=None), listing.load(teacher.card.side, teacher.trunk.batch)
    each = seconds_for(lambda: uncached.logits(sample.pool), teacher.trunk.engine, 1.0) / teacher.trunk.batch
    each += 2 * listing.seconds_per_image(teacher.card.side)
    unread = len(teacher.cache.view().missing(sample.test)) if teacher.cache else len(sample.test)
    return min(listing.counts.pool, max(int(seconds / each) - unread + len(_cached(teacher, listing)), 100))
