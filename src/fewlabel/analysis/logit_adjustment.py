"""Adjust a model's logits, without labels, so that its predictions for a pool have a known profile.

Self-training skews a model towards the classes that it admitted most, and makes it too sure. Both show in the pool.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

_ITERATIONS = 25


@dataclass(frozen=True)
class Profile:
    shares: np.ndarray
    """The mean predicted distribution."""
    confidence: float
    """The mean top probability."""

    @staticmethod
    def of(probabilities: np.ndarray) -> "Profile":
        return Profile(probabilities.mean(0), float(probabilities.max(1).mean()))


@dataclass(frozen=True)
class Adjustment:
    temperature: float = 1.0
    offsets: np.ndarray | float = 0.0

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return special.softmax(logits.astype(np.float64) / self.temperature + self.offsets, axis=-1)


def match(logits: np.ndarray, profile: Profile, most_rows: int = 3000) -> Adjustment:
    """The temperature and class offsets that give these logits the ``profile``, as nearly as sane values can."""
    logits = logits[:: -(-len(logits) // most_rows)]
    doubt = 1 / len(logits)  # keeps every logarithm finite, and a small pool from being forced into exact shares
    temperature, offsets = 1.0, np.zeros(logits.shape[1])
    for _ in range(_ITERATIONS):
        now = Profile.of(Adjustment(temperature, offsets)(logits))
        offsets += np.log((profile.shares + doubt) / (now.shares + doubt))
        temperature *= ((1 - profile.confidence + doubt) / (1 - now.confidence + doubt)) ** 0.5
        temperature = float(np.clip(temperature, 0.05, 20))
    return Adjustment(temperature, offsets)
