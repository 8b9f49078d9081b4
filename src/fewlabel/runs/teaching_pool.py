"""Labelling a run's pool for a small model: by the run's model, or where that is too slow, by an assistant."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.algorithms.distillation import HINTS
from fewlabel.data.images import Images
from fewlabel.data.listing import Listing
from fewlabel.model.classifier import Model
from fewlabel.recipes.auto import make_plan
from fewlabel.recipes.base import Job, Predict, Recipe
from fewlabel.recipes.speeds import seconds_for
from fewlabel.runs.reopen import reopen, saved_settings
from fewlabel.runs.request import SOURCE_KEYS
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import say
from fewlabel.runtime.seeds import generator

_PLENTY = 30_000
_ENOUGH = 0.6  # of that, or of the pool. With fewer images, a student loses more than it would by a weaker teacher.
_EXAMPLES, _MOST_EXAMPLES = 2000, 6000  # for an assistant. Beyond the first number, only cached ones are worth it.
_EXAMPLES_SHARE = 0.3  # of the time, at most, for the run's model to read those that it has not cached
_PENALTIES = np.logspace(1, 5, 9)
_HINT_SAMPLE = 8192


def label_pool(
    run: Path, teacher: Model, listing: Listing, given: Mapping[str, Any], seconds: float | None
) -> tuple[int, dict[str, np.ndarray]]:
    """How many of the pool's first images were read in these seconds, and each usable one's logits and hints."""
    # A tuned model's cache holds every token of an image: too much to fill for one pass over the pool.
    labeller, clock = (
        replace(teacher, cache=teacher.cache if teacher.network.head_only else None, familiarity=None),
        Clock(),
    )
    limit = int(given.get("pool_limit", listing.counts.pool))
    if seconds is not None and "pool_limit" not in given:
        each = _seconds_each(labeller, listing)
        limit, wanted = _affordable(labeller, listing, int(seconds / each)), min(listing.counts.pool, _PLENTY)
        if seconds > 0 and teacher.trunk.frozen and teacher.card.tune != "scratch" and limit < _ENOUGH * wanted:
            examples = _examples(labeller, listing, int(_EXAMPLES_SHARE * seconds / each))
            known = dict(zip(examples.keys, labeller.logits(examples) / teacher.card.temperature, strict=True))
            if assisted := _by_assistant(run, teacher.classes, known, given, wanted, seconds, clock):
                return assisted
    pool = listing.load(teacher.card.side, limit).pool
    say(f"The run's model labels {len(pool):,} of {listing.counts.pool:,} unlabelled images for the small one.")
    outputs = labeller.outputs(pool)
    return limit, _teachings(pool, np.log(outputs.probabilities + 1e-300), outputs.embeddings)


def _by_assistant(
    run: Path,
    classes: list[str],
    known: dict[str, np.ndarray],
    given: Mapping[str, Any],
    wanted: int,
    seconds: float,
    clock: Clock,
) -> tuple[int, dict[str, np.ndarray]] | None:
    """The strongest backbone that can read the pool in time, with a ridge regression from its features to the logits
    of the run's model. The images for which those are ``known`` keep them."""
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    saved = {key: value for key, value in saved_settings(run).items() if key == "descriptions"}
    options = saved | {key: given[key] for key in given.keys() & {*SOURCE_KEYS, "device"}}
    request, listing = reopen(run, classes, options | {"tune": "head", "minutes": max(seconds, 1) / 60})
    labels = min(listing.counts.labelled, len(known))

    def jobs(recipe: Recipe, listing: Listing) -> list[Job]:
        return [Predict(recipe.learner, "labelled", labels), Predict(recipe.learner, "pool", wanted)]

    plan = make_plan(request, listing, clock, jobs)
    affordable = int((seconds - clock.seconds) / plan.image_seconds) - labels if plan.image_seconds else 0
    if (limit := min(wanted, affordable)) < max(len(known) - labels, 1):
        return None
    data, settings = listing.load(plan.settings.run.side, limit), plan.settings.run
    say(
        f"The run's model is too slow for the pool. It teaches an assistant, {settings.backbone} at "
        f"{settings.size} px, which labels {len(data.pool):,} of {listing.counts.pool:,} unlabelled images."
    )
    images = Images.join([data.pool, data.labelled[_among(data.labelled, known)]])
    features, is_known = plan.recipe.learner.backbone.features(images).cpu().numpy(), _among(images, known)
    taught = np.array([known[key] - known[key].mean() for key in images.keys[is_known]])
    assistant = make_pipeline(StandardScaler(), RidgeCV(_PENALTIES)).fit(features[is_known], taught)
    logits = assistant.predict(features)
    logits[is_known] = taught
    return limit, _teachings(data.pool, logits[: len(data.pool)], features[: len(data.pool)])


def _teachings(images: Images, logits: np.ndarray, features: np.ndarray) -> dict[str, np.ndarray]:
    """The hints are the features' main directions, half whitened so that the first few do not drown the rest."""
    from sklearn.utils.extmath import randomized_svd

    sample = features[:_HINT_SAMPLE]
    centre, spread = sample.mean(0), sample.std(0) + 0.1 * sample.std(0).mean() + 1e-6
    _, sizes, axes = randomized_svd((sample - centre) / spread, min(HINTS, *sample.shape), random_state=0)
    weights = axes.T / spread[:, None] / np.sqrt(sizes + 1e-6)
    hints = features @ weights - centre @ weights
    return dict(zip(images.keys, np.hstack([logits, hints / (hints.std() + 1e-6)], dtype=np.float32), strict=True))


def _among(images: Images, known: Mapping[str, Any]) -> np.ndarray:
    return np.array([key in known for key in images.keys], bool)


def _examples(teacher: Model, listing: Listing, affordable: int) -> Images:
    """What the teacher has cached. If that is little, more of the pool and, for the rare classes, of the labelled."""
    data = listing.load(teacher.card.side, min(_MOST_EXAMPLES, listing.counts.pool))
    labelled = data.labelled[generator("examples").permutation(len(data.labelled))[:_MOST_EXAMPLES]]
    images = Images.join([labelled, data.pool])
    cached, turn = _is_cached(teacher, images), np.r_[np.arange(len(labelled)), np.arange(len(data.pool))]
    missing = min(max(affordable, 100), max(_EXAMPLES - int(cached.sum()), 0))
    return images[np.lexsort((turn, ~cached))[: int(cached.sum()) + missing]]


def _is_cached(teacher: Model, images: Images) -> np.ndarray:
    return teacher.cache.view().holds(images.hashes) if teacher.cache else np.zeros(len(images), bool)


def _seconds_each(teacher: Model, listing: Listing) -> float:
    """To decode an image for the teacher and the student, and for the teacher to label it."""
    uncached, sample = replace(teacher, cache=None), listing.load(teacher.card.side, teacher.trunk.batch)
    labelling = seconds_for(lambda: uncached.logits(sample.pool), teacher.trunk.engine, 1.0) / teacher.trunk.batch
    return labelling + 2 * listing.seconds_per_image(teacher.card.side)


def _affordable(teacher: Model, listing: Listing, unread: int) -> int:
    """How many pool images the teacher can label, if it has time for this many that it has not cached."""
    data = listing.load(teacher.card.side, min(teacher.cache.view().count if teacher.cache else 0, listing.counts.pool))
    free = int(_is_cached(teacher, data.pool).sum()) - int((~_is_cached(teacher, data.test)).sum())
    return min(listing.counts.pool, max(unread + free, 100))
