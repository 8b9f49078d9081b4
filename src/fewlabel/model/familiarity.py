"""The part of a model that says how strange an image is, beside those that it was trained on."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from fewlabel.model.card import Card
from fewlabel.model.gate import Gate
from fewlabel.networks.initialisation import seeded
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk

_MOST_OF_ONE = 0.5  # of a direction's variance, that one image may account for


class Subspace(nn.Module):
    """How much of an image's features the main directions of the training images' features leave unexplained."""

    centre: Tensor
    scale: Tensor
    directions: Tensor
    weights: Tensor

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("directions", torch.zeros(width, rank))
        self.register_buffer("weights", torch.ones(rank))

    @staticmethod
    def of(features: Tensor, rank: int) -> "Subspace":
        """A direction that stems from one image is left out: it would store that image, and make a stray familiar."""
        spread = features.std(0)
        centre, scale = features.mean(0), 1 / (spread + 0.1 * spread.mean() + 1e-6)
        with seeded(0):
            shares, lengths, directions = torch.svd_lowrank(
                (features - centre) * scale, min(rank + 16, *features.shape)
            )
        directions = directions[:, :rank] * (shares[:, :rank].square().amax(0) <= _MOST_OF_ONE)
        weights = len(features) / (lengths[:rank].square() + 1e-6 * lengths[0].square() + 1e-6)
        subspace = Subspace(*directions.shape)
        subspace.load_state_dict({"centre": centre, "scale": scale, "directions": directions, "weights": weights})
        return subspace

    def forward(self, pixels: Tensor | None, features: Tensor) -> Tensor:
        """Four measures for each image, which are the higher the stranger it is.

        The main two are the share that is unexplained, and one midway between that and the amount: either alone misses
        some foreign kinds. The others find what lies far out along the directions, and what has too little detail.
        """
        standard = (features - self.centre) * self.scale
        along, whole = (standard @ self.directions).square(), standard.square().sum(1) + 1e-6
        unexplained = (whole - along.sum(1)).clamp(min=1e-6).log()
        share, far_out = unexplained - whole.log(), (along @ self.weights + 1e-6).log()
        return torch.stack([share, (share + unexplained) / 2, far_out, -unexplained], 1)


class Familiarity(nn.Module):
    """From pixels and features to strangeness, which is above zero for an image unlike the training images."""

    limits: Tensor
    flat: Tensor

    def __init__(self, measure: Subspace | Gate | None, limits: Sequence[float] = (), flags_blank: bool = True) -> None:
        """Without a ``measure``, only blank images are strange. Any ``limits`` beyond its own are for ``roughness``."""
        super().__init__()
        self.measure = measure
        self.register_buffer("limits", torch.tensor(limits, dtype=torch.float32))
        self.register_buffer("flat", torch.tensor(float(flags_blank)))
        self.eval().requires_grad_(False)

    @staticmethod
    def to_hold(saved: Mapping[str, Tensor], card: Card) -> "Familiarity | None":
        """One of the shape that a model's saved weights have."""
        if (directions := saved.get("familiarity.measure.directions")) is not None:
            return Familiarity(Subspace(*directions.shape), [0.0] * len(saved.get("familiarity.limits", ())))
        if card.flags == "gate":
            return Familiarity(Gate(card.width), [0.0])
        return Familiarity(None) if card.flags else None

    def forward(self, pixels: Tensor, features: Tensor) -> Tensor:
        """``pixels`` are floats ``[N, 3, side, side]`` from 0 to 255."""
        strangeness = -torch.ones_like(features[:, 0])
        if self.measure is not None:
            measured = self.measure(pixels, features.float())
            if len(self.limits) > measured.shape[1]:
                measured = torch.cat([measured, roughness(pixels)], 1)
            strangeness = (measured - self.limits).amax(1)
        return torch.where(contrast(pixels) < self.flat, strangeness.clamp(min=1), strangeness)


def cues(trunk: Trunk, network: Network, trunk_output: Tensor, features: Tensor) -> Tensor:
    """The features that are judged. A tuned tail has dropped much of what is foreign, so its mean input is added."""
    if network.head_only or not trunk.frozen or trunk_output.ndim not in (3, 4):
        return features
    return torch.cat([features, trunk_output.float().mean(1 if trunk_output.ndim == 3 else (2, 3))], 1)


def roughness(pixels: Tensor) -> Tensor:
    """The share of a picture's contrast that lies between neighbouring pixels, and its opposite, as logarithms."""
    steps = pixels.diff(dim=2).square().mean((1, 2, 3)) + pixels.diff(dim=3).square().mean((1, 2, 3))
    share = ((steps + 1) / (contrast(pixels) + 1)).log()
    return torch.stack([share, -share], 1)


def contrast(pixels: Tensor) -> Tensor:
    """The greatest variance among a picture's colours. Under 1, the picture is blank."""
    values = pixels.flatten(2)
    return (values - values.mean(2, keepdim=True)).square().mean(2).amax(1)
