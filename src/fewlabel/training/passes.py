"""How a training runs its passes: in the fastest way that the device, its memory and the number of steps allow."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fewlabel.algorithms.base import Method
from fewlabel.errors import FewlabelError
from fewlabel.networks.devices import memory_of
from fewlabel.networks.network import Network
from fewlabel.runtime.progress import say
from fewlabel.training.convolutions import fast_convolutions, replaceable_layers, unstride_on_one_pixel
from fewlabel.training.graphs import Graphs
from fewlabel.training.layers import Layers
from fewlabel.training.settings import TrainingSettings

GRAPHS_REPAY, COMPILING_REPAYS = 100, 20_000  # steps
SETTLED = 32
"""The step from which passes are compiled. Before it, the split pass changes how it normalises."""
_SMALLEST_MICRO_BATCH = 4  # rows, which are dealt so that batch norm gets at least two


class Passes:
    """Called like ``Network.features``, for the trained network and for its average."""

    def __init__(self, networks: list[Network], method: Method, settings: TrainingSettings) -> None:
        self._layers = {network: Layers(network) for network in networks}
        device = networks[0].engine.device
        self._convolutions = {network: replaceable_layers(network) for network in networks if device.type == "cpu"}
        if device.type == "cpu" and networks[0].engine.precision == "bfloat16":
            unstride_on_one_pixel(networks[0])
        launch = _launch(self._layers[networks[0]], method, settings)
        self.graphs, self._to_compile = None if launch == "eager" else Graphs(), launch == "compiled"
        self.micro_batch: int | None = None
        self._largest = self._kept = self._piece = self._reported = 0
        self._room = _rows_that_fit(networks[0])

    def begin(self, number: int) -> None:
        self._kept = self._piece = 0
        if self.graphs is None:
            return
        self.graphs.next_step()
        if self._to_compile and number >= SETTLED:
            self._to_compile = False
            self.graphs.compile()

    def __call__(self, network: Network, inputs: Tensor) -> Tensor:
        if network.head_only:
            return network.features(inputs)
        self._largest = max(self._largest, len(inputs))
        kept = self._kept + len(inputs) * torch.is_grad_enabled()
        if self.micro_batch is not None or kept > self._room:
            self._piece = min(self.micro_batch or self._room, max(self._room // 4, _SMALLEST_MICRO_BATCH))
            return self._in_micro_batches(network, inputs, -(-len(inputs) // self._piece))
        self._kept = kept
        return self.graphs(self._layers[network], inputs) if self.graphs else self._features(network, inputs)

    def report(self) -> None:
        """After a step: say so if it needed micro-batches of a new size."""
        if self._piece not in (0, self._reported):
            self._reported = self._piece
            say(f"A whole batch does not fit into memory, so it is run {self._piece} images at a time.")

    def _features(self, network: Network, inputs: Tensor) -> Tensor:
        with fast_convolutions(self._convolutions.get(network, []) if network.engine.dtype == torch.float32 else []):
            return network.features(inputs)

    def _in_micro_batches(self, network: Network, inputs: Tensor, count: int) -> Tensor:
        """Activations are not kept, but computed again for one micro-batch at a time. The method sees the whole batch.

        Rows are dealt in turn, as among ranks, so that batch norm gets the same mixture of views in each.
        """
        layers = self._layers[network]
        switches = layers.switches()

        def features(rows: Tensor, calls: Iterator[int]) -> Tensor:
            with layers.aside(switches) if next(calls) else nullcontext():
                return self._features(network, rows)

        parts = [
            checkpoint(features, inputs[start::count], itertools.count(), use_reentrant=False) for start in range(count)
        ]
        order = torch.arange(len(inputs), device=inputs.device)
        return torch.cat(parts)[torch.cat([order[start::count] for start in range(count)]).argsort()]

    def economise(self) -> bool:
        """Take the next way that needs less memory, if there is one."""
        graphs, self.graphs = self.graphs, None
        if graphs is not None and graphs.recordings:
            return True
        self.micro_batch = -(-(self._piece or self.micro_batch or self._largest) // 2)
        return self.micro_batch >= _SMALLEST_MICRO_BATCH


def _rows_that_fit(network: Network) -> int:
    """How many images' activations a step may keep. One micro-batch, of a quarter as many, comes on top.

    Waiting for an allocation to fail is not enough: a Mac or Windows would swap first, and Linux would kill the run.
    """
    if not network.row_bytes:
        return sys.maxsize
    state = 5 * sum(weight.nbytes for weight in network.parameters())  # with gradients, the average and Adam's two
    room = 3 * memory_of(network.engine.device) // 4 - state
    return max(room // network.row_bytes, _SMALLEST_MICRO_BATCH)


def _launch(layers: Layers, method: Method, settings: TrainingSettings) -> str:
    """Steps decide, not a clock, so that a repeated or resumed run computes alike."""
    possible = layers.network.engine.device.type == "cuda" and not layers.network.head_only
    if settings.launch in ("graphs", "compiled") and not possible:
        raise FewlabelError(f"launch={settings.launch} needs a CUDA device, and more to train than a head.")
    if settings.launch != "auto":
        return settings.launch
    if not (possible and layers.familiar and settings.steps >= GRAPHS_REPAY):
        return "eager"
    ours = type(method).loss.__module__.startswith("fewlabel.")  # whose shapes are known to stay the same
    return "compiled" if ours and settings.steps >= COMPILING_REPAYS else "graphs"
