"""Filling in a head's network from a solution, in place of training it in batches."""

from dataclasses import dataclass

import numpy as np
import torch

from fewlabel.analysis.calibration import match_temperature
from fewlabel.analysis.shares import label_shares
from fewlabel.analysis.transduction import solve
from fewlabel.data.images import Images
from fewlabel.networks.network import Network
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.settings import RunSettings

_NAMES_CALIBRATED = 1.25  # centred zero-shot logits times this are right about as often as they are sure


@dataclass(frozen=True)
class Solved:
    network: Network
    shares: np.ndarray
    """The mix of classes that it predicts for."""
    temperature: float
    """A first calibration, for a run that can hold out no label."""
    pseudo_labels: np.ndarray
    """How many pool images it takes for each class."""


def solve_head(
    backbone: Backbone, run: RunSettings, classes: list[str], labelled: Images, pool: Images, shares: np.ndarray | None
) -> Solved:
    """Without ``shares``, they are estimated if the settings say so, or else are those of the labels."""
    network, images = backbone.network(len(classes), run.seed), Images.join([labelled, pool])
    features = backbone.features(images)
    network.start_from(features, name_weights(backbone, run, classes, features))
    inputs, prior = network.prepare(features).cpu().numpy(), network.prior.cpu().numpy()
    mean_logits = prior @ (network.centre * network.scale).cpu().numpy()  # which standardising took out
    named, labels = inputs @ prior.T + mean_logits, np.r_[labelled.labels, np.full(len(pool), -1)]
    if shares is None and not (run.estimate_shares and len(pool)):
        has_all = len(np.unique(labelled.labels)) == len(classes)
        shares = label_shares(labelled.labels if has_all else labelled.labels[:0], len(classes))
    echoing = backbone.zero_shot.width if backbone.zero_shot and backbone.architecture.beside else 0
    hardest = (labels >= 0) & (images.label_sources != "given")
    head = solve(inputs, labels, named, shares, run.ridge, run.steps, echoing, hardest)
    network.become_linear(
        torch.from_numpy(head.weights + prior.T @ head.names).T,
        torch.from_numpy(head.bias + mean_logits @ head.names + np.log(head.shares)),
    )

    logits = head.logits(inputs, named)[len(labelled) :] + np.log(head.shares)
    by_names = len(pool) and head.names.diagonal().all() and len(labelled) < 2 * len(classes)
    temperature = (
        match_temperature(logits, _NAMES_CALIBRATED * (named - mean_logits)[len(labelled) :]) if by_names else 1.0
    )
    return Solved(network, head.shares, temperature, np.bincount(logits.argmax(1), minlength=len(classes)))


def name_weights(
    backbone: Backbone, run: RunSettings, classes: list[str], features: torch.Tensor
) -> torch.Tensor | None:
    """The zero-shot classifier, if the run uses the class names."""
    if not run.name_prior or backbone.zero_shot is None:
        return None
    return backbone.zero_shot.weights(classes, features, run.face_prompts, run.descriptions)
