"""A linear classifier on frozen features, from three kinds of evidence: class names, labels, and the pool's clusters.

1. The names' logits are levelled, and the labels say which class names can be believed.
2. Names and labels give each pool image a soft label. Gaussians with one shared covariance are fitted to those, and
   label the pool anew, for a few rounds. An image never counts towards its own label.
3. The labels say how much the names and the Gaussians each count, and a ridge-penalised logistic regression corrects
   what is left. With few labels these change next to nothing, so the first labels do no harm.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special

from fewlabel.analysis.name_trust import believed_names
from fewlabel.analysis.shares import estimate_mix, label_shares
from fewlabel.runtime.seeds import generator

RIDGE, STEPS = 0.4, 40

_AXES, _AXES_SAMPLE = 256, 8192
_NAME_WEIGHT, _ECHO = 1.5, 0.5
_ROUNDS, _ROUNDS_WITHOUT_NAMES = 6, 15  # labels alone take longer to spread
_LEVELLING_ROUNDS = 10
_LEVELLING_LABELS = 30  # from this many on, labels say more of the levels than the pool does
_LEVEL_NOISE = 0.4  # levels as small as this may stem from a lopsided pool, so they are halved
_LABEL_WEIGHT = 4.0  # a labelled image counts as this many of the pool
_SHRINKAGE, _SHRINKAGE_WHEN_FEW = 0.4, 0.5
_FIRST_CONFIDENCE = 0.7
_SCALE_DOUBT = 0.7  # the standard deviation of the logarithm of the two weights, before any label
_BIAS_DOUBT = 0.3
_TRUST = 0.25  # both weights, where the labels cannot tell
_FLOOR = 0.1  # of an even share. Without it, a class that the model misses would never be predicted again.


@dataclass(frozen=True)
class Head:
    """Its logits are for classes that are equally common. Adding the logarithm of ``shares`` adapts them."""

    names: np.ndarray
    """``[classes, classes]``: how much of each name's logit goes into each class's."""
    weights: np.ndarray
    """``[width, classes]``"""
    bias: np.ndarray
    shares: np.ndarray

    def logits(self, features: np.ndarray, named: np.ndarray) -> np.ndarray:
        return named @ self.names + features @ self.weights + self.bias


def _principal_axes(features: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    """``[width, axes]``: onto the directions in which these centred features, times their emphasis, vary most."""
    sample = features[:: -(-len(features) // _AXES_SAMPLE)] * emphasis
    axes = generator("axes").standard_normal((sample.shape[1], min(_AXES, *sample.shape)), np.float32)
    for _ in range(2):
        axes = linalg.qr(sample.T @ (sample @ axes), mode="economic", check_finite=False)[0]
    return emphasis[:, None] * axes


def solve(
    features: np.ndarray,
    labels: np.ndarray,
    named: np.ndarray,
    shares: np.ndarray | None = None,
    ridge: float = RIDGE,
    steps: int = STEPS,
    echoing: int = 0,
    hardest: np.ndarray | bool = False,
) -> Head:
    """``features`` are standardised, in float32, and ``labels`` is -1 for the pool's images.

    ``named`` has the uncentred zero-shot logits of each image, with zeros for a class that has no usable name. Without
    ``shares``, those of the pool are estimated. ``steps`` limits the rounds, and the regression's iterations.

    ``echoing`` is the number of first features that the names were read from, where others follow. Their clusters
    repeat the names' mistakes, so they count less.

    ``hardest`` marks the labels that are no fair draw, as those asked for where a model was least sure. They show the
    borders between the classes, but say little of the names, of how sure to be, or of the classes' mix.
    """
    known, classes, has_name = labels >= 0, named.shape[1], np.count_nonzero(named, axis=0) > 0
    fair = known & ~np.asarray(hardest)
    none_fair = bool(np.any(hardest)) and not fair.any()
    given = _Given(features[known], labels[known], classes, ridge * features.shape[1], steps, none_fair)
    judges = _Given(features[fair, :0], labels[fair], classes, 0, 0, none_fair)
    usual, by_names_mix = _usual_levels(named, labels, fair & judges.has_every_class)
    named = named - usual
    names, all_believed = believed_names(named[fair], judges.labels, has_name)
    all_believed = bool(has_name.any()) if none_fair else all_believed
    names = _NAME_WEIGHT * names
    emphasis = np.where(np.arange(features.shape[1]) < echoing, _ECHO, 1).astype(np.float32)
    by_names, gaussians = named @ names, _Gaussians(features, known, _principal_axes(features, emphasis))

    logits = by_names
    if not known.all():
        weights, bias = given.correction(by_names[known])
        logits = _sure_enough(by_names + features @ weights + bias, ~known)
    first_mix = by_names_mix if 2 * np.count_nonzero(names.diagonal()) > classes else np.full(classes, 1 / classes)
    mix = first_mix if shares is None else shares
    for _ in range(1 if known.all() else min(steps, _ROUNDS if all_believed else _ROUNDS_WITHOUT_NAMES)):
        soft = _posterior(logits, mix)
        mix = _floored(soft[~known]) if shares is None and not known.all() else mix
        soft[known] = given.targets
        by_clusters, weights, bias = gaussians.fit(soft)
        logits = by_names + by_clusters

    of_names, of_clusters = (_TRUST, _TRUST) if none_fair else judges.scales(by_names[fair], by_clusters[fair])
    if known.all() and not given.has_every_class:  # no image at all shows where the other classes lie
        of_names, of_clusters = 1.0, 0.0
    logits = of_names * by_names + of_clusters * by_clusters
    more_weights, more_bias = given.correction(logits[known])
    if shares is None and not known.all() and judges.has_every_class:
        # The labels show a class that draws others' images.
        mix = estimate_mix(logits[~known] + judges.mix, logits[fair] + judges.mix, judges.labels).shares
    bias = of_clusters * bias + more_bias - of_names * usual @ names
    return Head(of_names * names, of_clusters * weights + more_weights, bias, mix)


def _usual_levels(named: np.ndarray, labels: np.ndarray, fair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logit that each name would have on average if all classes were equally common, and how common they are.

    Some names suit all images of a kind better than others do, which is no evidence. But the plain mean would also
    take away the lead of a class that fills most of the pool. So each class's surest images count alike, and so do
    its ``fair`` labels, which are none or some of every class.
    """
    classes, known = named.shape[1], labels >= 0
    usual, mix = named.mean(0), np.full(classes, 1 / classes)
    each = 1 / np.bincount(labels[fair], minlength=classes)[labels[fair]]
    by_labels, count = each @ named[fair] / classes, classes**2 / (each @ each) if fair.any() else 0
    for _ in range(_LEVELLING_ROUNDS):
        soft = _posterior(2 * (named - usual), mix**0.75)
        mix = _floored(soft[~known])
        soft[known] = np.eye(classes, dtype=np.float32)[labels[known]]
        sure = soft**3
        weights = sure @ (1 / (sure.mean(0) + _FLOOR * sure.mean()))
        by_pool = weights @ named / weights.sum()
        by_pool *= (size := np.mean(by_pool**2)) / (size + _LEVEL_NOISE**2)
        usual = ((_LEVELLING_LABELS * by_pool + count * by_labels) / (_LEVELLING_LABELS + count)).astype(np.float32)
    return usual, mix


class _Gaussians:
    """Linear discriminant analysis on soft labels, by way of a regression, which can leave each row out exactly."""

    def __init__(self, features: np.ndarray, known: np.ndarray, axes: np.ndarray) -> None:
        self._mass = np.where(known, _LABEL_WEIGHT, 1).astype(np.float32)
        self._mass /= self._mass.sum()
        self._centre = self._mass @ features
        points = features @ axes - self._centre @ axes
        spread, size = (points.T * self._mass) @ points, axes.shape[1]
        shrinkage = (_SHRINKAGE + _SHRINKAGE_WHEN_FEW * size / len(points)) * np.trace(spread) / size + 1e-6
        whitening = linalg.inv(linalg.cholesky(spread + shrinkage * np.eye(size))).astype(np.float32)
        self._points, self._whitening = points @ whitening, axes @ whitening
        self._leverage = (self._mass * np.square(self._points).sum(1))[:, None]

    def fit(self, soft: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The logits of each row had it been left out, and the weights and bias for other images."""
        shares = self._mass @ soft
        slopes = self._points.T @ ((soft - shares) * self._mass[:, None])
        held_out = (self._points @ slopes - self._leverage * (soft - shares)) / (1 - self._leverage)
        shares = shares + self._mass.min()  # one image's worth draws a class's mean towards the centre
        to_logits = np.linalg.inv(np.diag(shares) - slopes.T @ slopes)  # by Woodbury's identity
        bias = -0.5 * (slopes / shares * (slopes @ to_logits)).sum(0)
        weights = self._whitening @ (slopes @ to_logits)
        return held_out @ to_logits + bias, weights, bias - self._centre @ weights


class _Given:
    """The labelled images. Their own mix of classes is allowed for, so that it does not end up in the logits."""

    def __init__(
        self, features: np.ndarray, labels: np.ndarray, classes: int, penalty: float, steps: int, even: bool
    ) -> None:
        self.labels, self.targets = labels, np.eye(classes, dtype=np.float32)[labels]
        self.mix, self._steps = np.log(label_shares(labels, classes), dtype=np.float32) * (not even), steps
        self.has_every_class = bool(self.targets.any(0).all())
        rows = np.column_stack([features, np.ones(len(labels), np.float32)])
        penalties = np.r_[np.full(features.shape[1], penalty), _BIAS_DOUBT**-2].astype(np.float32)
        self._units = 1 / np.sqrt(penalties + 0.1 * np.square(rows).sum(0) + 1e-6)  # in which L-BFGS needs few steps
        self._rows, self._penalties = rows * self._units, (penalties * self._units**2)[:, None]

    def correction(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the bias to add to a classifier that gives these logits."""
        shape = len(self._units), logits.shape[1]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(shape).astype(np.float32)
            misfit, errors = self._misfit(logits + self._rows @ weights)
            pull = self._penalties * weights
            return misfit + (pull * weights).sum(dtype=float) / 2, (self._rows.T @ errors + pull).ravel().astype(float)

        found = np.zeros(shape).ravel()
        if len(self.labels):
            options = {"maxiter": self._steps, "ftol": 1e-5, "maxcor": 5}
            found = optimize.minimize(loss, found, jac=True, method="L-BFGS-B", options=options).x
        weights = found.reshape(shape).astype(np.float32) * self._units[:, None]
        return weights[:-1], weights[-1]

    def scales(self, *parts: np.ndarray) -> np.ndarray:
        """The likeliest factor for each of these logits, of which the sum is taken."""
        stacked = np.stack(parts, -1)

        def loss(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
            misfit, errors = self._misfit(stacked @ np.exp(logarithms))
            pull = logarithms / _SCALE_DOUBT**2
            return misfit + pull @ logarithms / 2, np.exp(logarithms) * np.einsum("ic,icp->p", errors, stacked) + pull

        found = optimize.minimize(loss, np.zeros(len(parts)), jac=True, bounds=[(-8, 3)] * len(parts))
        return np.exp(found.x).astype(np.float32)

    def _misfit(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The cross-entropy, and its gradient."""
        log_p = special.log_softmax(logits + self.mix, axis=1)
        return -(log_p * self.targets).sum(dtype=float), np.exp(log_p) - self.targets


def _sure_enough(logits: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Sharpened where need be. Nearly even soft labels would draw the means of all classes together."""
    sample, factor = logits[pool][:500], 1.0
    while factor < 100 and special.softmax(factor * sample, axis=1).max(1).mean() < _FIRST_CONFIDENCE:
        factor *= 1.5
    return factor * logits


def _posterior(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return special.softmax(logits + np.log(shares, dtype=np.float32), axis=1)


def _floored(posterior: np.ndarray) -> np.ndarray:
    """Each class starts with one image, so that a small pool leaves the shares nearly even."""
    classes = posterior.shape[1]
    return (1 - _FLOOR) * (posterior.sum(0, dtype=float) + 1) / (len(posterior) + classes) + _FLOOR / classes
