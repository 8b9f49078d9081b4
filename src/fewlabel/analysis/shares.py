"""How common each class is in the pool. A balanced labelled set says nothing about that."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fewlabel.analysis.calibration import fit_temperature_and_biases

#: The least and the most of a class's labelled share that it keeps. Plain EM drives a class that the model misses to
#: zero, and it is never predicted again. The fewer labels a class has, the likelier that is.
_FLOOR, _FLOOR_LABELS = (0.05, 0.3), 1.5
_ITERATIONS = 100


class Mix(NamedTuple):
    shares: np.ndarray
    temperature: float
    biases: np.ndarray
    """With the temperature, these calibrate the logits for the labelled mix of classes."""


def label_shares(labels: np.ndarray, classes: int) -> np.ndarray:
    """The share of each class among the labels. A class that has none counts as having half a label."""
    counts = np.maximum(np.bincount(labels, minlength=classes), 0.5)
    return counts / counts.sum()


def estimate_mix(pool: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> Mix:
    """The pool's class shares, from a classifier's logits on it and on held-out images with these ``labels``.

    EM (Saerens et al., 2002) takes any bias of the classifier for a difference in shares, so each class is first
    calibrated with a bias of its own (Alexandari et al., 2020). With few labels those biases are noisy. So the estimate
    leaves the labelled shares only as far as the pool's mean prediction differs from the held-out one beyond noise.
    """
    temperature, biases = fit_temperature_and_biases(held_out, labels)
    pool, held_out = (special.softmax(logits / temperature + biases, axis=1) for logits in (pool, held_out))
    known = label_shares(labels, pool.shape[1])
    shares, floor = known, np.clip(_FLOOR_LABELS * len(known) / len(labels), *_FLOOR)
    for _ in range(_ITERATIONS):
        posterior = pool * (shares / known)
        shares = (1 - floor) * (posterior / posterior.sum(1, keepdims=True)).mean(0) + floor * known
    trust = _trust(pool, held_out, labels)
    return Mix(known + trust * (shares - known), temperature, trust * biases)


def _trust(pool: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> float:
    """A James-Stein factor: the share of the gap between the two mean predictions that is not noise."""
    by_class = [held_out[labels == label] for label in np.unique(labels)]
    within = [rows.var(0, ddof=1).sum() if len(rows) > 1 else held_out.var(0).sum() for rows in by_class]
    noise = np.dot(within, [len(rows) for rows in by_class]) / len(labels) ** 2 + pool.var(0).sum() / len(pool)
    gap = np.square(pool.mean(0) - held_out.mean(0)).sum()
    return max(0.0, 1 - noise / gap) if gap else 0.0
