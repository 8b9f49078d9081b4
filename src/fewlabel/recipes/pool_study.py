"""A look at the pool before a network learns from it: what does not belong there, and how common each class is."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from fewlabel.analysis.clusters import clumps
from fewlabel.analysis.foreign import compact_features, foreign, oddness, source_test
from fewlabel.analysis.shares import estimate_mix, label_shares
from fewlabel.data.checks.copies import look_alikes
from fewlabel.data.findings import Finding
from fewlabel.data.images import Images
from fewlabel.data.labels.folds import folds
from fewlabel.runtime.seeds import generator

if TYPE_CHECKING:
    from fewlabel.recipes.learner import Learner

INNER_FOLDS = 3
INNER_STEPS = 0.4
"""The length of the labels-only trainings that the shares are estimated with, as a share of the run's.

Where they also teach, they have the run's ``folds`` and its full length.
"""

_COMPARED_LABELS = 4000
_MANY_FOREIGN = 0.1
_FEWEST_LABELS = 20  # fewer cannot say what a usual image looks like


@dataclass(frozen=True)
class PoolStudy:
    pool: Images
    shares: np.ndarray | None = None
    temperature: float | None = None
    teacher: Callable[[Images], np.ndarray] | None = None
    """The calibrated logits of labels-only models, for the labelled mix of classes."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The pool images that were refused, each with the reason."""
    findings: tuple[Finding, ...] = ()

    def without(self, refused: np.ndarray, kind: str, reason: str) -> "PoolStudy":
        if not refused.any():
            return self
        count, action = int(refused.sum()), "left out; --set screen_pool=false keeps them"
        finding = Finding(kind=kind, count=count, message=f"{count:,} pool images are {reason}.", action=action)
        left_out = self.left_out | dict.fromkeys(self.pool.keys[refused], reason)
        return replace(self, pool=self.pool[~refused], left_out=left_out, findings=(*self.findings, finding))


def study_pool(learner: "Learner", labelled: Images, study: PoolStudy, teaches: bool) -> PoolStudy:
    run, rng = learner.settings.run, generator(learner.settings.run.seed, "pool study")
    given = labelled[labelled.label_sources != "model"]
    given = given[np.sort(rng.permutation(len(given))[:_COMPARED_LABELS])]
    if not (run.screen_pool and len(given) >= _FEWEST_LABELS):
        return _with_shares(learner, given, study, teaches)

    both = Images.join([given, study.pool])
    learner.backbone.cache.view().fill(both)  # under one progress bar, not one for each block
    features = compact_features(lambda rows: learner.backbone.features(both[rows]).cpu().numpy(), len(both), rng)
    known = np.arange(len(both)) < len(given)
    kept = known | ~foreign(oddness(features, known, both.groups, rng), known)
    if (~kept[~known]).mean() > _MANY_FOREIGN:  # perhaps they are only further off than one person's other pictures
        people = clumps(features, known, both.groups)
        whole_classes = look_alikes(people, np.where(known, both.labels, -1))
        kept = known | ~foreign(oddness(features, known, np.where(whole_classes, ~both.groups, people), rng), known)
    if teaches and not kept[~known].any():  # the teacher still calibrates the model
        study = replace(study, teacher=_with_shares(learner, given, study, teaches).teacher)
    study = study.without(~kept[~known], "foreign", "unlike any labelled image")
    if not len(study.pool):
        return study
    study = _with_shares(learner, given, study, teaches)

    # A pool from elsewhere has its own class shares and its own look. Adapting to those would cost accuracy.
    weights = np.ones(int(kept.sum()))
    if study.shares is not None:
        weights[: len(given)] = (study.shares / label_shares(given.labels, len(study.shares)))[given.labels]
    if source_test(features[kept], known[kept], both.groups[kept], weights).differs:
        everything = np.ones(len(study.pool), bool)
        return replace(study, shares=None).without(
            everything, "other-source", "from another source than the labelled ones"
        )
    return study


def _with_shares(learner: "Learner", given: Images, study: PoolStudy, teaches: bool) -> PoolStudy:
    """Compare what labels-only models predict for the pool and for labels that they have not seen."""
    run = learner.settings.run
    count, steps = (run.folds, run.steps) if teaches else (INNER_FOLDS, max(1, round(INNER_STEPS * run.steps)))
    quick = learner.labels_only().changed(steps=steps)
    title = "Training the teacher" if teaches else "Estimating the pool's class shares"
    fold_of = folds(given.labels, given.groups, count, run.seed) if len(given) else given.labels
    models, held_logits, held_labels = [], [], []
    for fold in np.unique(fold_of):
        kept = given[fold_of != fold]
        held = given[(fold_of == fold) & np.isin(given.labels, kept.labels)]
        if len(held) and len(kept) > 1:
            models.append(quick.train(kept, PoolStudy(kept[:0]), study.pool, title=title).model)
            held_logits.append(models[-1].logits(held))
            held_labels.append(held.labels)
    if not models:
        return study

    def logits(images: Images) -> np.ndarray:
        return np.mean([model.logits(images) for model in models], axis=0)

    mix = estimate_mix(logits(study.pool), np.concatenate(held_logits), np.concatenate(held_labels))
    return replace(
        study,
        shares=mix.shares if study.shares is None and run.estimate_shares else study.shares,
        temperature=mix.temperature,
        teacher=lambda images: logits(images) / mix.temperature + mix.biases,
    )
