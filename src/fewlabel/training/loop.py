"""The training loop, which all methods, tuning modes and devices share."""

from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from fewlabel import ranks
from fewlabel.algorithms.base import Method
from fewlabel.algorithms.step import Feed, Role, Step
from fewlabel.draws import derive_seed, generator
from fewlabel.networks import sharding
from fewlabel.networks.network import Network
from fewlabel.progress import bar
from fewlabel.training.checkpoints import Checkpoint, Interrupts
from fewlabel.training.history import History, diverged
from fewlabel.training.optimiser import WeightAverage, build_optimiser, set_learning_rate
from fewlabel.training.settings import TrainingSettings


class Trainer:
    """The state of one training. Each step is a function of this state and of the step's number."""

    def __init__(
        self, network: Network, method: Method, feed: Feed, labels: np.ndarray, settings: TrainingSettings
    ) -> None:
        self.network, self.method = network.train(), method.to(network.engine.device).train()
        self.feed, self.labels, self.settings = feed, labels, settings
        self.optimiser = build_optimiser(network, method, settings)
        self.average = WeightAverage(network, settings.ema_decay)
        self.history = History(settings.steps, method.task.classes)
        self.ranks, self._owns_adapter = ranks.current(), method.owns_adapter

    def prepare(self, number: int, skip_rejected: bool = True) -> Step:
        """The images and labels of a step, as the method gets them."""
        settings, method, device = self.settings, self.method, self.network.engine.device
        rows: dict[Role, np.ndarray] = {
            "labelled": batch_rows(settings.seed, "labelled", number, settings.batch_size, len(self.labels))
        }
        if method.uses_pool():
            size = settings.batch_size * method.settings.unlabelled_ratio
            rows["pool"] = batch_rows(settings.seed, "pool", number, size, method.task.pool)
        return Step(
            network=self.network,
            average=self.average.network,
            feed=self.feed,
            rows=rows,
            labels=torch.from_numpy(self.labels[rows["labelled"]]).to(device, non_blocking=True),
            seed=settings.seed,
            number=number,
            total=settings.steps,
            joint=settings.passes == "joint",
            skip_rejected=skip_rejected,
            detach_classifier=self._owns_adapter,
            ranks=self.ranks,
        )

    def step(self, number: int, skip_rejected: bool = True) -> None:
        """Without ``skip_rejected`` it takes as long as a step can, which is what a time budget must know."""
        settings, step = self.settings, self.prepare(number, skip_rejected)
        if not self.network.head_only:  # for dropout, which a head has none of
            torch.manual_seed(derive_seed(settings.seed, number, "dropout"))
        loss = self.method(step)
        self.optimiser.zero_grad()
        loss.backward()
        if self.ranks.size > 1:
            self._agree()
        set_learning_rate(self.optimiser, settings, number)
        self.optimiser.step()
        self.average.update(number)
        self.history.record(step, loss)

    def _agree(self) -> None:
        """Average the ranks' gradients, and their batch norm statistics, which each took from its own rows."""
        gradients = [p.grad for group in self.optimiser.param_groups for p in group["params"] if p.grad is not None]
        sharding.average(self.ranks, [*gradients, *(b for b in self.network.tail.buffers() if b.is_floating_point())])


def fit(
    network: Network,
    method: Method,
    feed: Feed,
    labels: np.ndarray,
    settings: TrainingSettings,
    checkpoint: Path | None = None,
    title: str = "Training",
) -> tuple[Network, History]:
    """Train, resuming from ``checkpoint`` if it exists. Returns the weight average, which is the model to keep."""
    trainer = Trainer(network, method, feed, labels, settings)
    average, history = trainer.average.network, trainer.history
    saver = Checkpoint(
        checkpoint,
        {"network": network, "method": method, "optimiser": trainer.optimiser, "average": average, "history": history},
    )
    done = saver.restore()
    with torch.random.fork_rng(devices=[]), Interrupts() as interrupts, ExitStack() as later:
        for number in range(done, settings.steps):
            trainer.step(number)
            if number == done:  # which may have spent minutes filling the cache, and had nothing to lose
                interrupts.defer()
                advance = later.enter_context(bar(title, settings.steps, done + 1))
            else:
                advance(1)
            if stop := trainer.ranks.anyone(interrupts.asked):
                interrupts.asked = True
            if stop or saver.due or number + 1 == settings.steps:
                if not all(weight.isfinite().all() for weight in network.parameters()):
                    raise diverged(number + 1)
                saver.save(number + 1)
            if stop:
                break
    return average, history


def batch_rows(seed: int, role: Role, step: int, size: int, total: int) -> np.ndarray:
    """A step's slice of an endless chain of shuffles, so that all images are seen equally often."""
    first, offset = divmod(step * size, total)
    shuffles = [_shuffle(seed, role, epoch, total) for epoch in range(first, (step * size + size - 1) // total + 1)]
    return (shuffles[0] if len(shuffles) == 1 else np.concatenate(shuffles))[offset : offset + size]


@lru_cache(maxsize=8)
def _shuffle(seed: int, role: Role, epoch: int, total: int) -> np.ndarray:
    return generator(seed, role, "shuffle", epoch).permutation(total)
