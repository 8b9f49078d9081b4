"""Puts a training from scratch together from arrays, for the benchmarks that need to reach inside it."""

import numpy as np
import torch

from fewlabel.algorithms.base import Task
from fewlabel.algorithms.registry import find_method
from fewlabel.data.images import Images
from fewlabel.networks.backbones import Architecture
from fewlabel.networks.devices import find_engine
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk
from fewlabel.training.feeds import PixelFeed
from fewlabel.training.loop import Trainer
from fewlabel.training.settings import TrainingSettings


def as_images(pixels):
    rows = np.arange(len(pixels))
    return Images.unlabelled(rows.astype(str), rows.astype(np.uint64), pixels.shape[1], [pixels], 0 * rows, rows)


def trainer(
    name, stages, labelled, labels, pool, *, device="cpu", precision="float32", size=None, own=None, **settings
):
    """``labelled`` and ``pool`` are uint8 [N, H, W, 3]. ``own`` holds the method's settings."""
    engine, training, size = find_engine(device, precision), TrainingSettings(**settings), size or pool.shape[1]
    tail, shares = torch.nn.Sequential(*stages), torch.from_numpy(np.bincount(labels) / len(labels)).float()
    with torch.no_grad():
        width = tail.eval()(torch.zeros(1, 3, size, size)).shape[1]
    task = Task(
        classes=len(shares),
        width=width,
        labelled=len(labelled),
        pool=len(pool),
        labelled_shares=shares,
        class_shares=None,
        mirror=training.mirror,
        batch_size=training.batch_size,
        inputs="pixels",
    )
    torch.manual_seed(training.seed)
    network, kind = Network(tail, width, task.classes, engine), find_method(name)
    trunk = Trunk(Architecture(name="benchmark", size=size), None, engine)
    feed = PixelFeed(trunk, {"labelled": as_images(labelled), "pool": as_images(pool)})
    return Trainer(network, kind(kind.Settings(**own or {}), task), feed, labels, training)
