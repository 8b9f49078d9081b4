"""A look at the pool before a head learns from it: what does not belong there, and how common each class is."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.foreign import compact_features, foreign, oddness, source_test
from fewlabel.analysis.shares import estimate_shares, label_shares
from fewlabel.data.findings import Finding
from fewlabel.data.images import Images
from fewlabel.data.splits import folds
from fewlabel.draws import generator

if TYPE_CHECKING:
    from fewlabel.recipes.learner import Learner

INNER_FOLDS = 3
INNER_STEPS = 0.4
"""The length of the labels-only trainings that the shares are estimated with, as a share of the run's."""

_COMPARED_LABELS = 4000
_FEWEST_LABELS = 20  # fewer cannot say what a usual image looks like


@dataclass(frozen=True)
class PoolStudy:
    pool: Images
    shares: np.ndarray | None = None
    temperature: float | None = None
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


def study_pool(learner: "Learner", labelled: Images, study: PoolStudy) -> PoolStudy:
    run, rng = learner.settings.run, generator(learner.settings.run.seed, "pool study")
    given = labelled[labelled.label_sources != "model"]
    given = given[np.sort(rng.permutation(len(given))[:_COMPARED_LABELS])]
    if not (run.screen_pool and len(given) >= _FEWEST_LABELS):
        return _with_shares(learner, given, study)

    both = Images.join([given, study.pool])
    learner.backbone.cache.view().fill(both)  # under one progress bar, not one for each block
    features = compact_features(lambda rows: learner.backbone.features(both[rows]).cpu().numpy(), len(both), rng)
    known = np.arange(len(both)) < len(given)
    kept = known | ~foreign(oddness(features, known, both.groups, rng), known)
    study = study.without(~kept[~known], "foreign", "unlike any labelled image")
    if not len(study.pool):
        return study
    study = _with_shares(learner, given, study)

    # A pool from elsewhere has its own class shares and its own look. Adapting to those would cost accuracy.
    weights = np.ones(int(kept.sum()))
    if study.shares is not None:
        weights[: len(given)] = (study.shares / label_shares(given.labels, len(study.shares)))[given.labels]
    if source_test(features[kept], known[kept], both.groups[kept], weights).differs:
        return study.without(
            np.ones(len(study.pool), bool), "other-source", "from another source than the labelled ones"
        )
    return study


def _with_shares(learner: "Learner", given: Images, study: PoolStudy) -> PoolStudy:
    """Compare what quick labels-only models predict for the pool and for labels that they have not seen."""
    run = learner.settings.run
    quick = learner.labels_only().changed(steps=max(1, round(INNER_STEPS * run.steps)))
    fold_of = folds(given.labels, given.groups, INNER_FOLDS, run.seed) if len(given) else given.labels
    held_logits, held_labels, pool_logits = [], [], []
    for fold in np.unique(fold_of):
        kept = given[fold_of != fold]
        held = given[(fold_of == fold) & np.isin(given.labels, kept.labels)]
        if len(held) and len(kept) > 1:
            model = quick.fit(kept, title="Estimating the pool's class shares").model
            held_logits.append(model.logits(held))
            held_labels.append(held.labels)
            pool_logits.append(model.logits(study.pool))
    if not held_labels:
        return study
    logits, labels = np.concatenate(held_logits), np.concatenate(held_labels)
    study = replace(study, temperature=(temperature := fit_temperature(logits, labels)))
    if study.shares is not None or not run.estimate_shares:
        return study
    on_pool = np.mean([special.softmax(part / temperature, axis=1) for part in pool_logits], axis=0)
    return replace(study, shares=estimate_shares(on_pool, special.softmax(logits / temperature, axis=1), labels))
