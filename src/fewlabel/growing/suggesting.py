"""Reopening a finished run, to choose what a person should label next."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.analysis.foreign import unit_features
from fewlabel.analysis.picking import MOST_CANDIDATES, need, pick_covering
from fewlabel.data.images import Images
from fewlabel.data.listing import list_sources
from fewlabel.errors import FewlabelError
from fewlabel.growing.questions import Questions
from fewlabel.growing.samples import draw_sample
from fewlabel.growing.settings import GrowSettings
from fewlabel.growing.task import Task
from fewlabel.model.classifier import Model
from fewlabel.model.storage import load_model
from fewlabel.networks.feature_cache import FeatureCache
from fewlabel.recipes.request import make_request
from fewlabel.recipes.settings import Settings

_CANDIDATES_FOR_A_PICK, _LEAST_CANDIDATES = 30, 4000


def read_result(run: Path) -> dict[str, Any]:
    try:
        return json.loads((run / "result.json").read_text(encoding="utf-8"))
    except (OSError, ValueError):
        raise FewlabelError(f"{run} is no finished run: it has no readable result.json.") from None


@dataclass(frozen=True)
class Reopened:
    task: Task
    settings: Settings

    @staticmethod
    def of(run: Path, sources: Mapping[str, Any], whole_pool: bool = True) -> "Reopened":
        """``sources`` stand in for those that the run had in memory, which its settings file cannot name."""
        result = read_result(run)
        try:
            request = make_request(sources, run / "settings.toml", GrowSettings)
        except FewlabelError as error:
            raise FewlabelError(f"Cannot read the images of {run} again. {error} {_IN_MEMORY}") from error
        settings = request.settings()
        listing = list_sources(request.sources, settings.data, settings.run.seed)
        if listing.classes != result["classes"]:
            raise FewlabelError(f"The classes of the labelled images have changed since {run} was trained.")
        task = Task.of(listing.load(settings.run.side, None if whole_pool else MOST_CANDIDATES))
        if not len(task.pool):
            raise FewlabelError(f"{run} has no unlabelled images to choose from. {_IN_MEMORY}")
        return Reopened(task, settings)

    def model(self, run: Path, device: str) -> Model:
        model = load_model(run, device, self.settings.own)
        return model.with_cache(FeatureCache(model.trunk))


_IN_MEMORY = "Images that the run got from Python must be passed again, as labelled= and unlabelled=."


def random_questions(task: Task, model: Model, count: int, seed: int) -> Questions:
    rows, token = draw_sample(task, count, seed)
    probabilities = model.probabilities(task.pool[rows])
    return Questions(task.classes, task.pool[rows], probabilities.argmax(1), probabilities.max(1), token)


def useful_questions(task: Task, model: Model, count: int) -> Questions:
    """From a part of the pool, which lies in random order: a larger one would take longer and yield the same kinds."""
    if count > MOST_CANDIDATES // 2:
        raise FewlabelError(f"Choose at most {MOST_CANDIDATES // 2:,} images at a time, or add --random.")
    candidates = task.pool[: min(max(_CANDIDATES_FOR_A_PICK * count, _LEAST_CANDIDATES), MOST_CANDIDATES)]
    both = Images.join([task.labelled, candidates])
    features, known = unit_features(model.embeddings(both)), both.labels >= 0
    probabilities = model.probabilities(candidates)
    needs = need(probabilities, np.bincount(task.labelled.labels, minlength=len(task.classes)))
    rows = pick_covering(features[~known], features[known], needs, count)
    return Questions(task.classes, candidates[rows], probabilities[rows].argmax(1), probabilities[rows].max(1))
