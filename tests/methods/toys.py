"""A three-class problem of 8 px images and a two-layer network, on which any method trains in milliseconds."""

import signal
from functools import cache
from unittest import mock

import numpy as np
import torch
from torch import nn

from fewlabel.algorithms.base import Task
from fewlabel.algorithms.registry import find_method
from fewlabel.data.images import Images
from fewlabel.networks.backbones import Architecture
from fewlabel.networks.devices import find_engine
from fewlabel.networks.feature_cache import FeatureCache
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk, as_batch
from fewlabel.networks.tuning import find_tuning
from fewlabel.training.feeds import CachedFeed, PixelFeed
from fewlabel.training.loop import Trainer
from fewlabel.training.settings import TrainingSettings

CLASSES, WIDTH = 3, 16
INPUTS = {"scratch": "pixels", "last:1": "activations", "head": "features"}


@cache
def pictures(count, seed):
    """Class c is brighter in channel c. All are brighter at the top, so that a turn can be told."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % CLASSES
    pixels = (
        rng.normal(80, 25, (count, 8, 8, 3)) + 60 * np.eye(3)[labels, None, None] + np.linspace(50, 0, 8)[:, None, None]
    )
    hashes, rows = rng.integers(2**63, size=count, dtype=np.uint64), np.arange(count)
    images = Images.unlabelled(rows.astype(str), hashes, 8, [pixels.clip(0, 255).astype(np.uint8)], 0 * rows, rows)
    return images.with_labels(labels, "given")


def stages(batch_norm, dropout):
    def block(inputs, outputs):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), *[nn.BatchNorm2d(outputs)] * batch_norm, nn.Tanh())

    return [block(3, 8), block(8, WIDTH), nn.Sequential(nn.Dropout(dropout), nn.AdaptiveAvgPool2d(1), nn.Flatten())]


def parts(
    method, tune="scratch", *, labelled=12, pool=30, shares=None, batch_norm=True, dropout=0.0, sure=False, **settings
):
    """The arguments of ``Trainer`` and ``fit``. With ``sure``, some predictions are confident from the start."""
    torch.manual_seed(0)
    kind, engine = find_method(method), find_engine(settings.pop("device", "cpu"), settings.pop("precision", "float32"))
    own = {key: settings.pop(key) for key in list(settings) if key in kind.Settings.model_fields}
    training = TrainingSettings(**{"steps": 6, "batch_size": 4} | settings)
    images = {"labelled": pictures(labelled, 1), "pool": pictures(pool, 2)}
    frozen, tail = find_tuning(tune).cut(stages(batch_norm, dropout))
    trunk, network = Trunk(Architecture(name="toy", size=8), frozen, engine), Network(tail, WIDTH, CLASSES, engine)
    if tune == "head":
        network.start_from(trunk(as_batch(pictures(30, 2).pixels(), engine.device)).float(), None)
    if sure:
        network.classifier.weight.data.copy_(torch.empty(CLASSES, WIDTH).normal_(std=0.7 if tune == "head" else 3))
    labels = images["labelled"].labels.copy()
    task = Task(
        classes=CLASSES,
        width=WIDTH,
        labelled=labelled,
        pool=pool,
        labelled_shares=torch.from_numpy(np.bincount(labels) / labelled).float(),
        class_shares=None if shares is None else torch.tensor(shares),
        mirror=True,
        batch_size=training.batch_size,
        inputs=INPUTS[tune],
        teachings=3 * torch.eye(CLASSES)[images["pool"].labels.copy()] + torch.randn(pool, CLASSES)
        if kind.taught
        else None,
    )
    draws = {"labelled": training.labelled_views, "pool": training.pool_views}
    feed = CachedFeed(FeatureCache(trunk), images, draws) if trunk.frozen else PixelFeed(trunk, images)
    return network, kind(kind.Settings(**own), task), feed, labels, training


def trained(*arguments, **settings):
    trainer = Trainer(*parts(*arguments, **settings))
    for number in range(trainer.settings.steps):
        trainer.step(number)
    return trainer


@torch.no_grad()
def unseen_logits(trainer):
    feed, network = trainer.feed, trainer.average.network
    trunk = feed.trunk if isinstance(feed, PixelFeed) else feed.cache.trunk
    return network(network.prepare(trunk(as_batch(pictures(60, 3).pixels(), trunk.engine.device))))


def accuracy(trainer):
    return (unseen_logits(trainer).argmax(1).cpu().numpy() == pictures(60, 3).labels).mean()


def signal_in_step(count, kind=signal.SIGINT):
    """A context in which Ctrl-C, or another signal, arrives during that step, counted from 1."""
    step = Trainer.step

    def interrupted(trainer, number):
        if number + 1 == count:
            signal.raise_signal(kind)
        step(trainer, number)

    return mock.patch.object(Trainer, "step", interrupted)
