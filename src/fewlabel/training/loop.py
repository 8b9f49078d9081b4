"""The training loop, which all methods, tuning modes and devices share."""

import time
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.step import Batch, Feed, Role, Step, generator_restored, seed_generators
from fewlabel.errors import naming_memory, out_of_memory
from fewlabel.networks import collectives
from fewlabel.networks.network import Network
from fewlabel.runtime import distributed
from fewlabel.runtime.progress import bar
from fewlabel.runtime.seeds import derive_seed, generator
from fewlabel.runtime.transfer import to_device
from fewlabel.training.checkpoints import Checkpoint, Interrupts, Stateful
from fewlabel.training.graphs import SIGHTINGS
from fewlabel.training.history import History, diverged
from fewlabel.training.optimiser import WeightAverage, build_optimiser, build_scaler, set_learning_rate
from fewlabel.training.passes import COMPILING_REPAYS, GRAPHS_REPAY, SETTLED, Passes
from fewlabel.training.prefetch import ViewPrefetcher
from fewlabel.training.settings import TrainingSettings


class Trainer:
    """The state of one training. Each step is a function of this state and of the step's number."""

    def __init__(
        self, network: Network, method: Method, feed: Feed, labels: np.ndarray, settings: TrainingSettings
    ) -> None:
        self.network, self.method = network.train(), method.to(network.engine.device).train()
        self.feed, self.labels, self.settings = feed, labels, settings
        self.optimiser, self.scaler = build_optimiser(network, method, settings), build_scaler(network)
        self.average = WeightAverage(network, settings.ema_decay)
        self.history = History(settings.steps, method.task.classes, method.task.pool)
        self.ranks, self._owns_adapter = distributed.current(), method.owns_adapter
        self.passes = Passes([network, self.average.network], method, settings)
        self._sizes: dict[Role, tuple[int, int]] = {"labelled": (settings.batch_size, len(labels))}
        if method.uses_pool():
            self._sizes["pool"] = settings.batch_size * method.settings.unlabelled_ratio, method.task.pool
        self._rows_in = partial(_rows_in, settings.seed, self._sizes)
        self.ahead = None if network.engine.device.type == "cpu" else ViewPrefetcher(self._rows_in)

    def prepare(self, number: int, skip_rejected: bool = True) -> Step:
        """The images and labels of a step, as the method gets them."""
        settings, rows = self.settings, {role: self._rows_in(role, number) for role in self._sizes}
        return Step(
            network=self.network,
            average=self.average.network,
            feed=self.feed,
            rows=rows,
            labels=to_device(self.labels[rows["labelled"]], self.network.engine.device),
            seed=settings.seed,
            number=number,
            total=settings.steps,
            joint=settings.passes == "joint",
            skip_rejected=skip_rejected,
            detach_classifier=self._owns_adapter,
            ranks=self.ranks,
            fetch=self.ahead or Batch.from_feed,
            compute=self.passes,
        )

    @naming_memory()
    def step(self, number: int, skip_rejected: bool = True) -> None:
        """Without ``skip_rejected`` it takes as long as a step can, which is what a time budget must know."""
        repeatable, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True  # at no cost
        try:
            step, loss = self._gradients_within_memory(number, skip_rejected)
            if self.ranks.size > 1:
                self._agree()
            set_learning_rate(self.optimiser, self.settings, number, self.method.last_angle)
            self.scaler.step(self.optimiser)
            self.scaler.update()
        finally:
            torch.backends.cudnn.deterministic = repeatable
        self.passes.report()
        self.average.update(number)
        self.history.record(step, loss)

    def _gradients(self, number: int, skip_rejected: bool) -> tuple[Step, Tensor]:
        self.passes.begin(number)
        step = self.prepare(number, skip_rejected)
        if not self.network.head_only:  # for dropout, which a head has none of
            seed_generators(self.network.engine.device, derive_seed(self.settings.seed, number, "dropout"))
        self.optimiser.zero_grad()
        loss = self.method(step)
        self.scaler.scale(loss).backward()
        return step, loss

    def _gradients_within_memory(self, number: int, skip_rejected: bool) -> tuple[Step, Tensor]:
        """A step that runs out of memory is undone, and taken again in a way that needs less."""
        if self.network.head_only or self.ranks.size > 1:  # the other ranks could not know to start again
            return self._gradients(number, skip_rejected)
        before = {name: buffer.clone() for name, buffer in self.method.named_buffers()}
        while True:
            try:
                return self._gradients(number, skip_rejected)
            except Exception as error:
                self.ahead = None
                if not (out_of_memory(error) and self.passes.economise()):
                    raise
            self.average.restore_buffers()
            for name, buffer in before.items():
                self.method.get_buffer(name).copy_(buffer)

    def _agree(self) -> None:
        """Average the ranks' gradients, and their batch norm statistics, which each took from its own rows."""
        gradients = [p.grad for group in self.optimiser.param_groups for p in group["params"] if p.grad is not None]
        collectives.average(
            self.ranks, [*gradients, *(b for b in self.network.tail.buffers() if b.is_floating_point())]
        )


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
    parts: dict[str, Stateful] = {"network": network, "method": method, "optimiser": trainer.optimiser}
    parts |= {"scaler": trainer.scaler} if trainer.scaler.is_enabled() else {}
    saver = Checkpoint(checkpoint, parts | {"average": average, "history": history})
    done = saver.restore()
    with generator_restored(network.engine.device), Interrupts() as interrupts, ExitStack() as later:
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


def step_seconds(
    network: Network, method: Method, feed: Feed, labels: np.ndarray, settings: TrainingSettings, patience: float
) -> float:
    """The mean time of a step in mid-run, with every pseudo-label accepted, over about ``patience`` seconds.

    It spoils the network and the method. Nothing is compiled, since that is only done where it saves time.
    """
    short = settings.steps < GRAPHS_REPAY and settings.launch == "auto"
    launch = "eager" if short else settings.launch.replace("compiled", "graphs")
    settings = settings.model_copy(update={"steps": COMPILING_REPAYS - 1, "launch": launch})
    trainer, engine = Trainer(network, method, feed, labels, settings), network.engine
    first = SETTLED + (1 if engine.device.type == "cpu" else SIGHTINGS + 2)
    with generator_restored(engine.device):
        for number in range(SETTLED, first):
            trainer.step(number, skip_rejected=False)
        engine.wait()
        start = time.perf_counter()
        for number in range(first, settings.steps):
            trainer.step(number, skip_rejected=False)
            if time.perf_counter() - start >= patience:
                break
        engine.wait()
    return (time.perf_counter() - start) / (number + 1 - first)


def _rows_in(seed: int, sizes: dict[Role, tuple[int, int]], role: Role, number: int) -> np.ndarray:
    return batch_rows(seed, role, number, *sizes[role])


def batch_rows(seed: int, role: Role, step: int, size: int, total: int) -> np.ndarray:
    """A step's slice of an endless chain of shuffles, so that all images are seen equally often."""
    first, offset = divmod(step * size, total)
    shuffles = [_shuffle(seed, role, epoch, total) for epoch in range(first, (step * size + size - 1) // total + 1)]
    return (shuffles[0] if len(shuffles) == 1 else np.concatenate(shuffles))[offset : offset + size]


@lru_cache(maxsize=8)
def _shuffle(seed: int, role: Role, epoch: int, total: int) -> np.ndarray:
    return generator(seed, role, "shuffle", epoch).permutation(total)
