"""A network's layers, listed once, and the switches on them that decide what a pass computes."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import torch

from fewlabel.networks.network import Network

_SWITCHES = "training", "track_running_stats", "engine"
_HOOKS = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
_LIBRARIES = {"fewlabel", "timm", "torch", "torchvision"}


class Layers:
    def __init__(self, network: Network) -> None:
        self.network, modules = network, list(network.modules())
        self.weights = dict(network.tail.named_parameters())
        self.familiar = all(type(module).__module__.partition(".")[0] in _LIBRARIES for module in modules)
        """Whether no layer is of a user's class, whose Python might count calls or draw numbers of its own."""
        self._switches = [(vars(module), name) for module in modules for name in _SWITCHES if name in vars(module)]
        # These are private to torch. Without them we must assume hooks, and so record no graphs.
        self._hooks = [getattr(module, name, True) for module in modules for name in _HOOKS]

    @property
    def hooked(self) -> bool:
        return any(self._hooks)

    def switches(self) -> tuple[Hashable, ...]:
        return tuple([attributes[name] for attributes, name in self._switches])

    @contextmanager
    def aside(self, switches: tuple[Hashable, ...]) -> Iterator[None]:
        """For a pass that does not count: it runs under these switches, and what it does to buffers is undone."""
        present, buffers = self.switches(), [(buffer, buffer.clone()) for buffer in self.network.tail.buffers()]
        self._set(switches)
        try:
            yield
        finally:
            self._set(present)
            with torch.no_grad():
                for buffer, before in buffers:
                    buffer.data.copy_(before)  # unseen by autograd, which holds them for earlier passes

    def _set(self, switches: tuple[Hashable, ...]) -> None:
        for (attributes, name), value in zip(self._switches, switches, strict=True):
            attributes[name] = value
