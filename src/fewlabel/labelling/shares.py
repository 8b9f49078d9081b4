"""Each class's share of the images, with a 95% interval."""

from typing import Any

import numpy as np

from fewlabel.analysis.audit import GONE, Audit
from fewlabel.analysis.ladder import OPEN
from fewlabel.analysis.pool_shares import Stratum, pool_shares
from fewlabel.annotation.check import NONE
from fewlabel.data.labels.answers import OTHER, UNCLEAR
from fewlabel.labelling.snapshot import Snapshot


def class_shares(snapshot: Snapshot) -> list[dict[str, Any]]:
    """The lessons were chosen for being hard, so they speak for themselves alone. The check's random answers correct
    the guesses for the images that it covers. Of any other image, nothing is certain.
    """
    situation, names = snapshot.situation, [*snapshot.situation.classes, UNCLEAR, OTHER]

    def kinds(labels: np.ndarray) -> np.ndarray:
        return np.where(labels < NONE, labels + len(names) + 1, labels)

    def counts(labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels[labels != NONE], minlength=len(names))

    answers, guesses, rest = kinds(situation.answers), kinds(snapshot.guesses), situation.pool.copy()
    strata = []
    for rows, labels, sampled in _samples(snapshot):
        strata.append(Stratum(kinds(labels), kinds(labels[sampled]), answers[rows[sampled]]))
        rest[rows] = False
    shares, intervals = pool_shares(strata, len(names)) if strata else (np.zeros(len(names)), np.zeros((len(names), 2)))
    checked, size = situation.pool.sum() - rest.sum(), situation.pool.sum()
    known, unknown = counts(answers[rest]), rest & situation.open
    least = counts(answers[situation.pool])
    ends = (intervals * checked + np.c_[known, known + unknown.sum()]).clip(
        least[:, None], (least + situation.open.sum())[:, None]
    )
    middles = (shares * checked + known + counts(guesses[unknown])).clip(*ends.T)
    labelled = counts(np.where(situation.open, guesses, answers)[situation.pool])
    return [
        {
            "name": name,
            "share": float(middle / size),
            "interval": (end / size).tolist(),
            "images": int(count),
            "by_person": int(own),
        }
        for name, middle, end, count, own in zip(names, middles, ends, labelled, least, strict=True)
        if count or name in situation.classes
    ]


def _samples(snapshot: Snapshot) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each part of a check: its rows, their frozen guesses, and which of them are an answered random sample."""
    situation = snapshot.situation
    if (attempt := snapshot.standing.attempt) is None:
        return []
    verdicts, test = attempt.verdicts(situation), attempt.test
    if isinstance(test, Audit):
        parts = test.strata()
    else:
        size = test.admitted(np.where(verdicts == GONE, OPEN, verdicts))
        parts = [test.drawn(0, size), test.drawn(size, len(verdicts))]
    found = []
    for part in parts:
        if len(places := part[situation.pool[attempt.rows[part]] & ~attempt.outdated[part]]):
            sampled = np.logical_and.accumulate(verdicts[places] != OPEN)
            found.append((attempt.rows[places], attempt.labels[places], sampled))
    return found
