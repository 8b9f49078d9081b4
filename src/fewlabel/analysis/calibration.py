"""Temperature scaling: one number that makes confidences honest and changes no prediction."""

import numpy as np
from scipy import optimize, special


def fit_temperature(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The divisor of held-out logits that makes their labels likeliest.

    As in Platt's method, one label's worth of doubt is spread over all classes. Otherwise a few images that are all
    classified rightly would drive the temperature to zero.
    """
    doubt = 1 / (len(labels) + 1)

    def loss(log_temperature: float) -> float:
        log_p = special.log_softmax(logits / np.exp(log_temperature), axis=1)
        likelihood = (1 - doubt) * log_p[np.arange(len(labels)), labels] + doubt * log_p.mean(1)
        return -float(np.average(likelihood, weights=weights))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-3, 4), method="bounded").x))
