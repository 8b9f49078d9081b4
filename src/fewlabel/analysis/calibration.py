"""Temperature scaling: one number that makes confidences honest and changes no prediction."""

import numpy as np
from scipy import optimize, special

_LOG_TEMPERATURES = (-3, 4)


def fit_temperature(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The divisor of held-out logits that makes their labels likeliest."""
    targets = _doubted(labels, logits.shape[1])

    def loss(log_temperature: float) -> float:
        log_p = special.log_softmax(logits / np.exp(log_temperature), axis=1)
        return -float(np.average((targets * log_p).sum(1), weights=weights))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=_LOG_TEMPERATURES, method="bounded").x))


def fit_temperature_and_biases(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The same with a bias for each class, added after the division. The biases have a standard normal prior."""
    targets, classes = _doubted(labels, logits.shape[1]), logits.shape[1]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, biases = logits / np.exp(parameters[0]), parameters[1:]
        log_p = special.log_softmax(scaled + biases, axis=1)
        errors = np.exp(log_p) - targets
        return biases @ biases / 2 - (targets * log_p).sum(), np.r_[-(errors * scaled).sum(), errors.sum(0) + biases]

    bounds = [_LOG_TEMPERATURES, *[(None, None)] * classes]
    found = optimize.minimize(loss, np.zeros(1 + classes), jac=True, bounds=bounds).x
    return float(np.exp(found[0])), found[1:]


def match_temperature(logits: np.ndarray, calibrated: np.ndarray) -> float:
    """The divisor that makes a model as confident, on average, as a calibrated one is of the same unlabelled images."""

    def confidence(values: np.ndarray) -> float:
        return float(special.softmax(values.astype(float), axis=1).max(1).mean())

    wanted = confidence(calibrated)

    def gap(log_temperature: float) -> float:
        return (confidence(logits / np.exp(log_temperature)) - wanted) ** 2

    return float(np.exp(optimize.minimize_scalar(gap, bounds=_LOG_TEMPERATURES, method="bounded").x))


def _doubted(labels: np.ndarray, classes: int) -> np.ndarray:
    """As in Platt's method, one label's worth of doubt is spread over all classes.

    Otherwise a few images that are all classified rightly would drive the temperature to zero.
    """
    doubt = 1 / (len(labels) + 1)
    targets = np.full((len(labels), classes), doubt / classes)
    targets[np.arange(len(labels)), labels] += 1 - doubt
    return targets
