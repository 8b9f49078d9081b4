"""Cross-fitting, so that every label both trains and calibrates.

Labelled and pool images alike are dealt into folds. A fold runs its own rounds on the other folds' labels. Its own
labelled images lie among its candidates with their labels hidden, so nothing tells them from pool images.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.labels.folds import folds
from fewlabel.growing.rounds import Rounds
from fewlabel.growing.scorer import Judge
from fewlabel.growing.task import Judgement, Task
from fewlabel.recipes.folds import held_out_folds
from fewlabel.runtime.array_files import load_arrays, save_arrays
from fewlabel.runtime.seeds import generator

_CHECKED_PART = 5  # provisional rounds hold out one in this many of their labels, to learn their threshold on


@dataclass(frozen=True)
class CrossFit:
    """Arrays over ``task.images``."""

    folds: np.ndarray
    judgement: Judgement
    """By the frozen scorer of each image's fold."""
    provisional: np.ndarray
    """[rounds, images]: the labels that were held at the start and after each round but the last."""


def deal(task: Task, count: int, seed: int) -> np.ndarray:
    """A fold for each image. A pool image joins the labelled images of its group, if there are any."""
    labelled = folds(task.labelled.labels, task.labelled.groups, count, seed)
    fold_of = dict(zip(task.labelled.groups.tolist(), labelled.tolist(), strict=True))
    groups = task.pool.groups.tolist()
    for group, fold in zip(groups, generator(seed, "pool folds").choice(np.unique(labelled), len(groups)), strict=True):
        fold_of.setdefault(group, fold)
    return np.array([*labelled, *(fold_of[group] for group in groups)])


def cross_fit(judge: Judge, task: Task, barred: np.ndarray, folder: Path, dealt: np.ndarray) -> CrossFit:
    """``barred`` images are scored at the end, but take no part in the rounds. One in fold -1 only trains."""
    count, rounds = len(task.images), judge.settings.rounds
    probabilities, scores = np.zeros((count, len(task.classes))), np.zeros(count)
    provisional = np.full((rounds, count), -1, np.int32)
    numbers = np.unique(dealt[dealt >= 0])
    for place, fold in enumerate(numbers, 1):
        file, inside = folder / f"part-{fold}.npz", dealt == fold
        if (saved := load_arrays(file)) is None:
            own = task.images[inside].with_labels(np.full(inside.sum(), -1), "")
            others = task.images[task.is_labelled & ~inside]
            title = f"part {place} of {len(numbers)}, " * (len(numbers) > 1)
            saved = _run_fold(judge, others, own, barred[inside], folder / f"part-{fold}", title)
            save_arrays(file, saved)
        probabilities[inside], scores[inside] = saved["probabilities"], saved["scores"]
        provisional[:, inside] = saved["provisional"]
    return CrossFit(dealt, Judgement(probabilities, scores), provisional)


def _run_fold(
    judge: Judge, labelled: Images, own: Images, barred: np.ndarray, folder: Path, title: str
) -> dict[str, np.ndarray]:
    run, most = judge.recipe.learner.settings.run, judge.settings.rounds
    order = generator(run.seed, "candidates").permutation(len(own))  # a method that reads only some gets a fair mix
    rows = order[~barred[order]]
    _, kept, check = next(held_out_folds(labelled, _CHECKED_PART, run.seed), (0, labelled, labelled[:0]))
    rounds = Rounds(judge, kept, check, check, own[rows], folder, title)
    state = rounds.run(most - 1 if len(check) and len(rows) else 0)

    # Self-training can blunt a scorer, so it gets only labels that were seen to help: those of the best round's model.
    scorer = rounds.scorer(labelled, state.labels[state.losses.argmin() if state.rounds else 0], state.rounds + 1)
    logits = scorer.logits(own)
    if profile := state.profile:
        scorer.aim_at(profile, logits[:, rows])
    judgement = scorer.judge(logits, state.weights)
    provisional = np.full((most, len(own)), -1, np.int32)
    provisional[:, rows] = state.labels[np.minimum(np.arange(most), state.rounds)]
    return {"probabilities": judgement.probabilities, "scores": judgement.scores, "provisional": provisional}
