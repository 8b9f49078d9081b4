"""An estimate of accuracy from the given labels: each is predicted by a model that never saw it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewlabel.data.images import Images
from fewlabel.recipes.base import Job, Predict, Recipe
from fewlabel.recipes.folds import held_out_folds


@dataclass(frozen=True)
class HeldOut:
    images: Images
    logits: np.ndarray
    balanced: np.ndarray | None = None
    """The logits under ``--balanced``."""


@dataclass(frozen=True)
class CrossValidation:
    """Repeats a whole recipe without each held fold."""

    recipe: Recipe

    def run(
        self, labelled: Images, pool: Images, checkpoint: Callable[[str], Path | None], title: str
    ) -> HeldOut | None:
        """None if no label can be spared.

        Model-made labels take no part, since the model that made them may have seen the held-out ones. Labels that
        were asked for because a model found them hard train, but are not scored.
        """
        run, parts, logits, balanced = self.recipe.learner.settings.run, [], [], []
        for fold, kept, held in held_out_folds(labelled[labelled.label_sources != "model"], run.folds, run.seed):
            if fold < run.held_folds and len(held := held[held.label_sources == "given"]):
                apart, part = pool[~np.isin(pool.groups, held.groups)], f"{title} {fold + 1} of {run.held_folds}"
                parts.append(held)
                model = self.recipe.fit(kept, apart, checkpoint(f"fold-{fold}"), part).model
                logits.append(model.logits(held))
                balanced.append(logits[-1] + model.as_balanced().card.offsets)
        return HeldOut(Images.join(parts), np.concatenate(logits), np.concatenate(balanced)) if parts else None

    def jobs(self, labelled: int, pool: int) -> list[Job]:
        learner = self.recipe.learner
        held = labelled // learner.settings.run.folds
        return [
            *self.recipe.jobs(labelled - held, pool),
            Predict(learner, "labelled", held),
        ] * learner.settings.run.held_folds
