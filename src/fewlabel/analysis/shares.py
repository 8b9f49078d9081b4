"""How common each class is in the pool. A balanced labelled set says nothing about that."""

import numpy as np

_FLOOR = 0.2  # of a class's labelled share. Plain EM drives a rare class to zero, and it is never predicted again.
_ITERATIONS = 100


def label_shares(labels: np.ndarray, classes: int) -> np.ndarray:
    """The share of each class among the labels. A class that has none counts as having half a label."""
    counts = np.maximum(np.bincount(labels, minlength=classes), 0.5)
    return counts / counts.sum()


def estimate_shares(pool: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The pool's class shares, from calibrated probabilities on it and on held-out images with these ``labels``.

    EM (Saerens et al., 2002) takes any bias of the classifier for a difference in shares. So the estimate leaves the
    labelled shares only as far as the pool's mean prediction differs from the held-out one beyond sampling noise.
    """
    known = label_shares(labels, pool.shape[1])
    shares = known
    for _ in range(_ITERATIONS):
        posterior = pool * (shares / known)
        shares = (1 - _FLOOR) * (posterior / posterior.sum(1, keepdims=True)).mean(0) + _FLOOR * known
    return known + _trust(pool, held_out, labels) * (shares - known)


def _trust(pool: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> float:
    """A James-Stein factor: the share of the gap between the two mean predictions that is not noise."""
    by_class = [held_out[labels == label] for label in np.unique(labels)]
    within = [rows.var(0, ddof=1).sum() if len(rows) > 1 else held_out.var(0).sum() for rows in by_class]
    noise = np.dot(within, [len(rows) for rows in by_class]) / len(labels) ** 2 + pool.var(0).sum() / len(pool)
    gap = np.square(pool.mean(0) - held_out.mean(0)).sum()
    return max(0.0, 1 - noise / gap) if gap else 0.0
