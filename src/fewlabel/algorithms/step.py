"""One training step as a method sees it: views that it requests, and passes through the network."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.augment.views import View
from fewlabel.networks import collectives
from fewlabel.networks.network import Network
from fewlabel.runtime.distributed import ALONE, Ranks
from fewlabel.runtime.seeds import generator
from fewlabel.runtime.transfer import to_device

Role = Literal["labelled", "pool"]
Places = np.ndarray | slice

_BATCH_SHAPES = 16  # a pass that skips rows takes one of this many sizes, as a CPU builds kernels for each new size


class Feed(Protocol):
    """Where a step's images come from: stored pixels, or a frozen trunk's cache."""

    def output(self, role: Role, rows: np.ndarray, view: View, uniforms: np.ndarray, copy: int) -> Tensor:
        """The trunk's output for a view of some images. ``copy`` counts the step's earlier requests for that view.

        ``uniforms`` has the view's draws for each image, and then one number that all copies share. Each row of the
        result depends only on its image and its draws, so one call can serve many steps.
        """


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
    split_off: bool = False
    """Whether the paper would have run it in one pass with others."""

    def only(self, weights: Tensor) -> "Batch":
        """Say that rows of weight zero do not matter. On a CPU the split pass skips them, and their output is zero."""
        if self.joined is None and self.step.skip_rejected and weights.is_cpu:
            rejected = self.step.ranks.from_first(lambda: weights.detach().numpy() == 0)  # all must agree on shapes
            unit = -(-len(rejected) // _BATCH_SHAPES)
            count = -(-np.count_nonzero(~rejected) // unit) * unit
            if count < len(rejected):
                self.needed = np.sort(np.argsort(rejected, kind="stable")[:count])
        return self

    @property
    def places(self) -> np.ndarray:
        """Of the rows that are needed."""
        return np.arange(len(self.step.rows[self.role])) if self.needed is None else self.needed

    def __len__(self) -> int:
        return len(self.step.rows[self.role] if self.needed is None else self.needed)

    @cached_property
    def uniforms(self) -> np.ndarray:
        return self.uniforms_in(self.step.number)

    def uniforms_in(self, number: int) -> np.ndarray:
        """The draws of the same request in any step."""
        shape = self.copy + 1, len(self.step.rows[self.role]), self.view.draws + 1
        copies = generator(self.step.seed, number, "view", self.role, self.view.recipe).random(shape, np.float32)
        copies[-1, :, -1] = copies[0, :, -1]
        return copies[-1]

    @cached_property
    def inputs(self) -> Tensor:
        """What the network reads, for the rows that are needed."""
        return self.read(self.view, slice(None) if self.needed is None else self.needed)

    def read(self, view: View, places: Places) -> Tensor:
        """The inputs for some places in the batch, from this batch's draws."""
        return self.step.network.prepare(self.step.fetch(self, view, places))

    def from_feed(self, view: View, places: Places) -> Tensor:
        rows = self.step.rows[self.role][places]
        return self.step.feed.output(self.role, rows, view, self.uniforms[places], self.copy)


class Step:
    """Targets come first, from ``targets``; then the loss, from ``forward``.

    With ``passes=joint``, ``join`` runs its batches in a single pass as the papers do, and both read that pass.
    With ``passes=split``, ``targets`` runs a pass of its own without gradient.

    Every result covers the whole batch, even where several ranks have shared the pass. ``fetch`` and ``compute`` let
    the loop put in a faster way to the same views and features.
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
        detach_classifier: bool = False,
        ranks: Ranks = ALONE,
        fetch: Callable[[Batch, View, Places], Tensor] = Batch.from_feed,
        compute: Callable[[Network, Tensor], Tensor] = Network.features,
    ) -> None:
        self.network, self.average, self.feed, self.rows, self.labels = network, average, feed, rows, labels
        self.seed, self.number, self.total, self.joint = seed, number, total, joint
        self.skip_rejected, self.detach_classifier, self.ranks = skip_rejected, detach_classifier, ranks
        self.fetch, self._compute = fetch, compute
        self.figures: dict[str, Tensor] = {}
        self.pseudo_labels: tuple[Tensor, Tensor] | None = None
        self._requests: Counter[tuple[Role, View]] = Counter()

    @property
    def progress(self) -> float:
        """The share of the steps that lie before this one."""
        return self.number / self.total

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

    def tensor(self, values: np.ndarray) -> Tensor:
        """Values from the host, on the network's device."""
        return to_device(values, self.network.engine.device)

    def join(self, *batches: Batch) -> None:
        """Name the batches that the paper runs in one pass."""
        for batch in batches:
            batch.split_off = not self.joint
        if self.joint:
            for batch, output in zip(batches, self.forward(*batches), strict=True):
                batch.joined = output

    def targets(self, batch: Batch) -> Output:
        """Logits and features without gradient.

        A batch that was split off from a joint pass is normalised by the running statistics, which are those that
        the loss trains under. Its own statistics would differ from them, and its targets would be worse.
        """
        if batch.joined is not None:
            return Output(*(tensor.detach() for tensor in batch.joined))
        with torch.no_grad(), _running_statistics(self.network, self.number) if batch.split_off else nullcontext():
            return self.frozen(batch)

    def forward(self, *batches: Batch) -> list[Output]:
        """Logits and features with gradient, from one pass over all of the batches that have not been joined."""
        fresh = [batch for batch in batches if batch.joined is None]
        outputs = dict(zip(fresh, self.run(*fresh), strict=True)) if fresh else {}
        return [batch.joined or self._at_full_size(batch, outputs[batch]) for batch in batches]

    def run(self, *parts: Batch | Tensor) -> list[Output]:
        """One pass, also over inputs that the method has made itself, such as mixtures."""
        features = self._features(self.network, parts)
        to_inputs = any(isinstance(part, Tensor) and part.requires_grad for part in parts)
        logits = self.network.classify(features.detach() if self.detach_classifier and not to_inputs else features)
        if len(parts) == 1:
            return [Output(logits, features)]
        sizes = [len(part) for part in parts]
        return list(map(Output, logits.split(sizes), features.split(sizes)))

    def frozen(self, part: Batch | Tensor) -> Output:
        """A pass with gradient that leaves batch norm's running statistics alone."""
        with frozen_statistics(self.network):
            return self.run(part)[0]

    @torch.no_grad()
    def averaged(self, part: Batch | Tensor, training: bool = False) -> Tensor:
        """The logits of the weight average. In ``training`` mode, batch norm uses the batch's own statistics."""
        try:
            with frozen_statistics(self.average.train()) if training else nullcontext():
                return self.average.classify(self._features(self.average, [part]))
        finally:
            self.average.eval()

    def _features(self, network: Network, parts: Sequence[Batch | Tensor]) -> Tensor:
        *offsets, total = accumulate(map(len, parts), initial=0)
        # A head's pass is cheaper than sending its result, and batch norm needs two rows.
        if self.ranks.size == 1 or network.head_only or total < 2 * self.ranks.size:
            inputs = [part if isinstance(part, Tensor) else part.inputs for part in parts]
            return self._compute(network, torch.cat(inputs) if len(inputs) > 1 else inputs[0])
        mine = [
            collectives.divided(self.ranks, part, offset)
            if isinstance(part, Tensor)
            else part.read(part.view, part.places[self.ranks.share(offset)])
            for part, offset in zip(parts, offsets, strict=True)
        ]
        dropout_seed = int(torch.randint(1 << 62, ())) + self.ranks.rank
        with generator_restored(network.engine.device):
            seed_generators(network.engine.device, dropout_seed)
            return collectives.whole(self.ranks, self._compute(network, torch.cat(mine)), total)

    def _at_full_size(self, batch: Batch, output: Output) -> Output:
        if batch.needed is None:
            return output
        size, index = len(self.rows[batch.role]), torch.from_numpy(batch.needed)
        return Output(*(part.new_zeros(size, part.shape[1]).index_copy(0, index, part) for part in output))

    def labelled_loss(self, logits: Tensor, targets: Tensor | None = None) -> Tensor:
        """Cross-entropy with the labelled batch's labels, or with ``targets`` made from them."""
        loss = F.cross_entropy(logits, self.labels if targets is None else targets)
        self.log(labelled_loss=loss, labelled_accuracy=(logits.argmax(1) == self.labels).float().mean())
        return loss

    def pseudo_label_loss(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Weighted cross-entropy with hard or soft targets, divided by the whole batch however few are accepted."""
        self.log_pseudo_labels(targets if targets.ndim == 1 else targets.argmax(1), weights)
        return (F.cross_entropy(logits, targets, reduction="none") * weights).mean()

    def log(self, **figures: Tensor) -> None:
        """Record scalars for the learning curves."""
        self.figures.update((name, value.detach()) for name, value in figures.items())

    def log_pseudo_labels(self, labels: Tensor, weights: Tensor) -> None:
        """For the step's unlabelled images in order, once or for several views. A weight of zero rejects a label."""
        weights = weights.detach().float()
        self.pseudo_labels = labels, weights
        self.log(accepted=weights.mean())


_norms_of = WeakKeyDictionary[nn.Module, list[nn.modules.batchnorm._BatchNorm]]()  # a GPU would idle during the search


def _batch_norms(network: nn.Module) -> list[nn.modules.batchnorm._BatchNorm]:
    if network not in _norms_of:
        _norms_of[network] = [m for m in network.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    return [norm for norm in _norms_of[network] if norm.track_running_stats]


def _running_statistics(network: nn.Module, steps_done: int) -> AbstractContextManager[None]:
    """Batch norm uses its running statistics, once those have mostly forgotten their initial values."""
    norms = [norm for norm in _batch_norms(network) if norm.training and steps_done * (norm.momentum or 0.1) >= 2]
    return _switched_off(norms, "training")


def frozen_statistics(network: nn.Module) -> AbstractContextManager[None]:
    """Batch norm uses the batch's own statistics, as in training, but leaves its running ones unchanged."""
    return _switched_off(_batch_norms(network), "track_running_stats")


@contextmanager
def _switched_off(norms: Sequence[nn.Module], switch: str) -> Iterator[None]:
    for norm in norms:
        vars(norm)[switch] = False  # a module's own assignment is many times slower
    try:
        yield
    finally:
        for norm in norms:
            vars(norm)[switch] = True


def seed_generators(device: torch.device, seed: int) -> None:
    """Those that ``generator_restored`` puts back. ``torch.manual_seed`` takes a tenth of a GPU's step to seed all."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def generator_restored(device: torch.device) -> AbstractContextManager[object]:
    """Puts torch's generators back afterwards, so that the next pass draws the same dropout masks."""
    return torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)
