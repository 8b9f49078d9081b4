"""Which class names the labels bear out. A name may mean nothing to the model, or mean another class."""

import numpy as np
from scipy import special

_SKILLS = np.array([0.3, 0.5, 0.7, 0.9])
"""How far from chance towards always right the good names of a set may be."""
_GOOD_SHARES = np.array([0.001, 0.5, 0.8, 0.95])
"""How many of a set's names may be good."""
_GOOD_SHARE_ODDS = np.array([0.1, 0.02, 0.3, 0.58])


def believed_names(named: np.ndarray, labels: np.ndarray, has_name: np.ndarray) -> tuple[np.ndarray, bool]:
    """How much of each name's logit to put into each class's, and whether each class simply keeps its own.

    ``named`` has the centred zero-shot logits of the labelled images. A class without labels keeps its name, since
    nothing else tells of it. One whose name is not believed borrows the names that its images are taken for, so that
    it can compete with the rest. Where most names fail, there is nothing worth borrowing.
    """
    classes = len(has_name)
    counts = np.bincount(labels, minlength=classes)
    believed = has_name & ((counts == 0) | (_chance_of_being_good(named, labels, has_name) > 0.5))
    mixing = np.diag(believed).astype(np.float32)
    if 2 * believed.sum() >= classes:
        taken_for = special.softmax(2 * named, axis=1).T @ np.eye(classes, dtype=np.float32)[labels]
        mixing += ~believed * taken_for / np.maximum(counts, 1, dtype=np.float32)
    return mixing, bool(believed.all())


def _chance_of_being_good(named: np.ndarray, labels: np.ndarray, has_name: np.ndarray) -> np.ndarray:
    """By Bayes' rule, from how often an image's own name comes first, above its usual level, or below that."""
    classes, own = len(has_name), named[np.arange(len(labels)), labels]
    outcomes = np.zeros((classes, 3))
    np.add.at(outcomes, (labels, np.where(named.argmax(1) == labels, 0, np.where(own > 0, 1, 2))), has_name[labels])
    skills = np.r_[0, _SKILLS]
    first = (1 + (classes - 1) * skills) / classes
    below = (1 - first) * 0.55 * np.sqrt(1 - skills)
    likelihood = np.log(np.column_stack([first, 1 - first - below, below])) @ outcomes.T
    evidence, shares = likelihood[1:] - likelihood[0], _GOOD_SHARES[:, None, None]
    fit = np.logaddexp(np.log(shares) + evidence, np.log1p(-shares)).sum(2)
    posterior = special.softmax(fit + np.log(_GOOD_SHARE_ODDS)[:, None])
    return np.einsum("gs,gsc->c", posterior, special.expit(special.logit(shares) + evidence))
