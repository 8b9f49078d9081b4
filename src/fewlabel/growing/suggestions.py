"""Reopening a finished run, to choose what a person should label next."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.analysis.coverage_sampling import MOST_CANDIDATES, need, pick_covering
from fewlabel.analysis.foreign import unit_features
from fewlabel.annotation.check import NONE
from fewlabel.annotation.questions import Questions
from fewlabel.data.images import Images
from fewlabel.errors import FewlabelError
from fewlabel.growing.samples import draw_sample
from fewlabel.growing.task import Task
from fewlabel.model.classifier import Model
from fewlabel.runs.folder import read_result
from fewlabel.runs.reopen import PASS_AGAIN, reopen

_CANDIDATES_FOR_A_PICK, _LEAST_CANDIDATES = 30, 4000


@dataclass(frozen=True)
class Reopened:
    task: Task
    seed: int
    inputs: list[Path]

    @staticmethod
    def of(run: Path, sources: Mapping[str, Any], whole_pool: bool = True) -> "Reopened":
        """``sources`` stand in for those that the run had in memory, which its settings file cannot name."""
        request, listing = reopen(run, read_result(run)["classes"], sources)
        settings = request.before_planning().run
        task = Task.of(listing.load(settings.side, None if whole_pool else MOST_CANDIDATES), listing.roles)
        if not len(task.pool):
            raise FewlabelError(f"{run} has no unlabelled images to choose from. {PASS_AGAIN}")
        return Reopened(task, settings.seed, listing.paths)


def random_questions(task: Task, count: int, seed: int) -> Questions:
    rows, token = draw_sample(task, count, seed)
    return Questions(task.classes, task.pool.keys[rows], "given", token, lambda: task.pool)


def useful_questions(task: Task, model: Model, count: int, answered: Container[str] = ()) -> Questions:
    """From a part of the pool, which lies in random order: a larger one would take longer and yield the same kinds."""
    if count > MOST_CANDIDATES // 2:
        raise FewlabelError(f"Choose at most {MOST_CANDIDATES // 2:,} images at a time, or add --random.")
    pool = task.pool[(task.unclassed == NONE) & [key not in answered for key in task.pool.keys]]
    if not len(pool):
        raise FewlabelError("Every unlabelled image of this run has been answered.")
    candidates = pool[: min(max(_CANDIDATES_FOR_A_PICK * count, _LEAST_CANDIDATES), MOST_CANDIDATES)]
    both = Images.join([task.labelled, candidates])
    features, known = unit_features(model.embeddings(both)), both.labels >= 0
    probabilities = model.probabilities(candidates)
    needs = need(probabilities, np.bincount(task.labelled.labels, minlength=len(task.classes)))
    rows = pick_covering(features[~known], features[known], needs, count)
    return Questions(task.classes, candidates.keys[rows], "asked", "", lambda: candidates, probabilities[rows])
