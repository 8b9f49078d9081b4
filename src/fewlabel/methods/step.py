"""One training step as a method sees it: views that it requests, and passes through the network."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.augment.views import View
from fewlabel.draws import generator
from fewlabel.networks.network import Network

Role = Literal["labelled", "pool"]


class Feed(Protocol):
    """Where a step's images come from: stored pixels, or a frozen trunk's cache."""

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        """The trunk's output for a view of some images. ``copy`` counts the step's earlier requests for that view."""


class Output(NamedTuple):
    logits: Tensor
    features: Tensor


@dataclass(eq=False)
class Batch:
    """A fresh draw of a view of the step's labelled or unlabelled images. Nothing is computed until it is used."""

    step: "Step"
    role: Role
    view: View
    copy: int
    needed: np.ndarray | None = None
    joined: Output | None = None

    def only(self, weights: Tensor) -> "Batch":
        """Say that rows of weight zero do not matter. On a CPU the split pass skips them, and their output is zero."""
        if self.joined is None and self.step.skip_rejected and weights.device.type == "cpu":
            self.needed = np.flatnonzero(weights.detach().numpy())
        return self

    @cached_property
    def inputs(self) -> Tensor:
        """What the network reads, for the rows that are needed."""
        rows = self.step.rows[self.role]
        draw = self.step.random("view", self.role, self.view.recipe, self.copy)
        uniforms = draw.random((len(rows), max(self.view.draws, 1)), np.float32)
        kept = slice(None) if self.needed is None else self.needed
        return self.step.network.prepare(
            self.step.feed.output(self.role, rows[kept], self.view, uniforms[kept], self.copy)
        )


class Step:
    """Targets come first, from ``targets``; then the loss, from ``forward``.

    With ``passes=joint``, ``join`` runs its batches in a single pass as the papers do, and both read that pass.
    With ``passes=split``, ``join`` does nothing, and ``targets`` runs a pass of its own without gradient.
    """

    def __init__(
        self,
        *,
        network: Network,
        average: Network,
        feed: Feed,
        rows: dict[Role, np.ndarray],
        labels: Tensor,
        seed: int,
        number: int,
        total: int,
        joint: bool,
        skip_rejected: bool = True,
    ) -> None:
        self.network, self.average, self.feed, self.rows, self.labels = network, average, feed, rows, labels
        self.seed, self.number, self.total, self.joint = seed, number, total, joint
        self.skip_rejected = skip_rejected
        self.figures: dict[str, Tensor] = {}
        self.pseudo_labels: tuple[Tensor, Tensor] | None = None
        self._requests: Counter[tuple[Role, View]] = Counter()

    def labelled(self, view: View) -> Batch:
        return self._request("labelled", view)

    def unlabelled(self, view: View) -> Batch:
        return self._request("pool", view)

    def _request(self, role: Role, view: View) -> Batch:
        self._requests[role, view] += 1
        return Batch(self, role, view, self._requests[role, view] - 1)

    def random(self, *purpose: int | str) -> np.random.Generator:
        """A generator that depends only on the seed, the step and the purpose."""
        return generator(self.seed, self.number, *purpose)

    def join(self, *batches: Batch) -> None:
        if self.joint:
            for batch, output in zip(batches, self.forward(*batches), strict=True):
                batch.joined = output

    def targets(self, batch: Batch) -> Output:
        """Logits and features without gradient, leaving batch norm's running statistics alone."""
        if batch.joined is not None:
            return Output(*(tensor.detach() for tensor in batch.joined))
        with torch.no_grad(), frozen_statistics(self.network):
            return self.forward(batch)[0]

    def forward(self, *batches: Batch) -> list[Output]:
        """Logits and features with gradient, from one pass over all of the batches that have not been joined."""
        fresh = [batch for batch in batches if batch.joined is None]
        outputs = dict(zip(fresh, self.run(*(batch.inputs for batch in fresh)), strict=True)) if fresh else {}
        return [batch.joined or self._at_full_size(batch, outputs[batch]) for batch in batches]

    def run(self, *inputs: Tensor) -> list[Output]:
        """One pass over inputs that the method has made itself, such as mixtures."""
        features = self.network.features(torch.cat(inputs) if len(inputs) > 1 else inputs[0])
        sizes = [len(part) for part in inputs]
        return list(map(Output, self.network.classify(features).split(sizes), features.split(sizes)))

    def _at_full_size(self, batch: Batch, output: Output) -> Output:
        if batch.needed is None:
            return output
        size, index = len(self.rows[batch.role]), torch.from_numpy(batch.needed)
        return Output(*(part.new_zeros(size, part.shape[1]).index_copy(0, index, part) for part in output))

    def labelled_loss(self, logits: Tensor) -> Tensor:
        """Cross-entropy with the labelled batch's labels."""
        loss = F.cross_entropy(logits, self.labels)
        self.log(labelled_loss=loss, labelled_accuracy=(logits.argmax(1) == self.labels).float().mean())
        return loss

    def log(self, **figures: Tensor) -> None:
        """Record scalars for the learning curves."""
        self.figures.update((name, value.detach()) for name, value in figures.items())

    def log_pseudo_labels(self, labels: Tensor, weights: Tensor) -> None:
        self.pseudo_labels = labels, weights.detach().float()
        self.log(accepted=weights.float().mean())


@contextmanager
def frozen_statistics(network: nn.Module) -> Iterator[None]:
    """Batch norm uses the batch's own statistics, as in training, but leaves its running ones unchanged."""
    norms = [m for m in network.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm) and m.track_running_stats]
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True
