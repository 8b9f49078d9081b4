"""Teaching a finished model to flag images that are unlike its training images."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fewlabel.analysis.foreign import compact_features, foreign, oddness
from fewlabel.data.images import Images
from fewlabel.model.classifier import Model
from fewlabel.model.familiarity import Familiarity, Subspace, contrast, roughness
from fewlabel.model.gate import Gate, train_gate
from fewlabel.model.grey import is_grey
from fewlabel.networks.small import SMALL_BACKBONES
from fewlabel.runtime.seeds import generator

_FALSE_FLAGS = 0.01  # the share of familiar images that a gate flags
_MAIN_FLAGS = 0.01, 0.005  # by a subspace's two main measures, which partly flag the same images
_FAR_OUT = 0.0002  # the share that each lesser measure may add
_SURELY_TYPICAL = 0.85  # a pool image is learnt from if it is no odder than this share of the labelled ones
_QUICK_SAMPLE, SLOW_SAMPLE = 2000, 400  # by whether an image costs a pass through a pretrained network
_LEAST_IMAGES, _LEAST_TO_SCREEN, _MANY = 12, 30, 500
_CLEARLY_MIXED = 0.06  # of a pool, beyond nearly all labelled images. Chance alone gives half of that at times.
_TAIL = 0.93  # the scores' tail is a little shorter than an exponential one
_MOST_RANK, _FOLDS = 256, 5
_GATE_SAMPLE, _GATE_STEPS = 16_000, range(200, 3001)


def familiarised(model: Model, labelled: Images, pool: Images, gate_steps: int = 0, student: bool = False) -> Model:
    """``model``, able to flag what is unlike these images. Either set may be empty. If all of them are grey, it
    will see every image in grey.

    Of the pool, a head with a cache takes only what it has read already. A network that was trained from scratch,
    or is a small ``student``, gets a gate if there are enough images and ``gate_steps``. A step takes about 10 ms, and
    3,000 are plenty.
    """
    light = student or model.card.tune == "scratch"
    cache = model.cache if model.network.head_only else None
    if cache:
        pool = pool[cache.view().holds(pool.hashes)]
    gated = light and gate_steps >= _GATE_STEPS[0] and len(labelled) + len(pool) >= _MANY
    quick = light or not model.on_cpu or cache
    images = _sample(labelled, pool, _GATE_SAMPLE if gated else _QUICK_SAMPLE if quick else SLOW_SAMPLE)
    some = [images[[row]] for row in range(min(len(images), _MANY))]
    grey = bool(some) and all(is_grey(image.pixels()).all() for image in some)
    has_blanks = sum(contrast(_pixels(image)).item() < 1 for image in some) > _FALSE_FLAGS * len(some)
    if gated:
        return _carrying(model, _gate(model, images, min(gate_steps, _GATE_STEPS[-1])), grey, has_blanks)
    features = torch.from_numpy(model.cues(images)) if len(images) else torch.empty(0)
    subspace, limits = _subspace(features, images.labels >= 0, images.groups)
    if subspace and (light or model.card.architecture.name in SMALL_BACKBONES):  # such features miss even this
        typical = [image for image in some if image.labels[0] >= 0]
        rough = torch.cat(
            [roughness(_pixels(image)) for image in (typical if len(typical) >= _LEAST_TO_SCREEN else some)]
        )
        limits += [_extended(side, _FAR_OUT) for side in rough.numpy().T]
    return _carrying(model, (subspace, limits), grey, has_blanks)


@torch.no_grad()
def familiarised_by_features(model: Model, trunk_outputs: np.ndarray, labelled: np.ndarray, grey: bool) -> Model:
    """``familiarised`` for a head, where the pixels are gone. ``labelled`` is a mask. 2,000 rows are enough."""
    rows = np.unique(trunk_outputs[:, :32], axis=0, return_index=True)[1]
    outputs = torch.from_numpy(trunk_outputs[rows]).to(model.trunk.engine.device)
    features = model.network.features(model.network.prepare(outputs)).cpu()
    return _carrying(model, _subspace(features, labelled[rows], rows), grey, has_blanks=False)


def _carrying(
    model: Model, measured: tuple[Gate | Subspace | None, list[float]], grey: bool, has_blanks: bool
) -> Model:
    measure, limits = measured
    flags = "gate" if isinstance(measure, Gate) else "subspace" if measure else "blank"
    familiarity = Familiarity(measure, limits, flags_blank=not has_blanks).to(model.trunk.engine.device)
    return replace(model, card=model.card.model_copy(update={"flags": flags, "grey": grey}), familiarity=familiarity)


def _sample(labelled: Images, pool: Images, most: int) -> Images:
    """Distinct images in a random order. The labelled ones get half of the places, and more if the pool leaves them."""
    rng = generator("familiar images")
    pool = pool[~np.isin(pool.hashes, labelled.hashes)]
    labelled, pool = (part[rng.permutation(np.unique(part.hashes, return_index=True)[1])] for part in (labelled, pool))
    labelled = labelled[: max(most // 2, most - len(pool))]
    pool = pool[: most - len(labelled)]
    both = Images.join([labelled, pool.with_labels(np.full(len(pool), -1), "")])
    return both[rng.permutation(len(both))]


def _subspace(features: Tensor, known: np.ndarray, groups: np.ndarray) -> tuple[Subspace | None, list[float]]:
    """Its limit comes from images that it was not fitted to."""
    if len(features) < _LEAST_IMAGES:
        return None, []
    doubtful = _doubtful(features.numpy(), known, groups)
    folds = _folds(groups, _FOLDS if len(groups) >= _MANY else 2 * _FOLDS)
    fitted = [~doubtful & (folds != fold) for fold in range(folds.max() + 1)]
    rank = min(_MOST_RANK, features.shape[1] // 3, min(int(rows.sum()) for rows in fitted) // 3)
    measured = np.empty((len(features), 4))
    for fold, rows in enumerate(fitted):
        measured[folds == fold] = Subspace.of(features[rows], rank)(None, features[folds == fold])
    main = [_main_limit(measured[:, place], share, known, doubtful) for place, share in enumerate(_MAIN_FLAGS)]
    lesser = [_extended(scores, _FAR_OUT) for scores in measured[~doubtful, 2:].T]
    return Subspace.of(features[~doubtful], rank), main + lesser


def _main_limit(scores: np.ndarray, share: float, known: np.ndarray, doubtful: np.ndarray) -> float:
    """Foreign images in the pool would raise the limit, and an earlier screening of it would lower it."""
    limit = _limit(scores, share)
    if not doubtful.any():
        return limit
    least, most = (_limit(scores[known], factor * share) for factor in (2, 0.25))
    return most if (scores[~known] > most).mean() > _CLEARLY_MIXED else max(limit, least)


def _doubtful(features: np.ndarray, known: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The pool images that may be foreign to the labelled ones. If most are, they are what the model is meant for."""
    if known.sum() >= _LEAST_TO_SCREEN and not known.all():
        rng = generator("strays")
        measured = oddness(compact_features(lambda rows: features[rows], len(features), rng), known, groups, rng)
        if foreign(measured, known)[~known].mean() < 0.5:
            return (measured > np.quantile(measured[known], _SURELY_TYPICAL, axis=0)).any(1) & ~known
    return np.zeros(len(known), bool)


@torch.no_grad()
def _gate(model: Model, images: Images, steps: int) -> tuple[Gate, list[float]]:
    held = _folds(images.groups, _FOLDS) == 0
    gate, apart = train_gate(images[~held], model.embeddings, steps), images[held]
    parts = (apart[start : start + 256] for start in range(0, len(apart), 256))
    scores = [gate(_pixels(part), torch.from_numpy(model.embeddings(part))) for part in parts]
    return gate, [_limit(torch.cat(scores).numpy(), _FALSE_FLAGS)]


def _folds(groups: np.ndarray, count: int) -> np.ndarray:
    """Whole groups are held out, as a new person or clip would be, unless one group is most of the images."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    folds = np.argsort(np.argsort(-sizes, kind="stable"))[numbers] % count
    return folds if np.bincount(folds).max() <= 0.6 * len(groups) else np.arange(len(groups)) % count


def _limit(scores: np.ndarray, share: float) -> float:
    """What this share of such scores exceeds. Few scores do not reach that far, so their tail is extended."""
    if len(scores) >= _MANY:
        return float(np.quantile(scores, 1 - share, method="higher"))
    return _extended(scores, share)


def _extended(scores: np.ndarray, share: float) -> float:
    start = np.quantile(scores, 0.75)
    return float(start + (scores[scores >= start] - start).mean() * _TAIL * np.log(0.25 / share) + 1e-3)


def _pixels(images: Images) -> Tensor:
    return torch.from_numpy(images.pixels()).permute(0, 3, 1, 2).float()
