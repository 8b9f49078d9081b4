"""Passes through a network as CUDA graphs: one launch in place of hundreds, each of which takes longer than its kernel.

Only the passes are recorded, forward and backward. A method's own code runs as written between them, so it may branch,
draw on the host and keep state.
"""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from fewlabel.algorithms.step import generator_restored
from fewlabel.errors import FewlabelError, out_of_memory
from fewlabel.networks.network import Network
from fewlabel.runtime.progress import say
from fewlabel.training.layers import Layers

Compute = Callable[[Network, Tensor], Tensor]

SIGHTINGS = 2
"""Steps in a row in which a pass runs as usual, before it is recorded."""
_MOST_RECORDINGS = 48  # after which the shapes must be changing all the time


class Graphs:
    """Records a pass that comes in step after step with the same shapes and switches, and replays it from then on."""

    def __init__(self) -> None:
        self.recordings = self.replays = 0
        self._compute: Compute = Network.features
        self._sightings, self._stopped = SIGHTINGS, False
        self._before: dict[Hashable, int | _Recording] = {}
        self._now: dict[Hashable, int | _Recording] = {}
        self._in_step = Counter[Hashable]()

    def next_step(self) -> None:
        """A recording that the last step did not use is freed."""
        self._before, self._now = self._now, {}
        self._in_step.clear()

    def compile(self) -> None:
        """From now on record compiled passes. They round differently, so none may wait: resuming would change it."""
        say("Compiling the network, which takes about a minute.")
        try:
            self._compute, self._sightings = torch.compile(Network.features, dynamic=False), 0
        except RuntimeError as error:  # as on a Python that is newer than the compiler
            say(f"The network cannot be compiled, so it trains more slowly: {error}")
        self._before, self._now = {}, {}

    def __call__(self, layers: Layers, inputs: Tensor) -> Tensor:
        if self._stopped or layers.hooked:
            return layers.network.features(inputs)
        kind = (
            (inputs.shape, inputs.dtype, inputs.requires_grad, torch.is_grad_enabled()),
            (layers, layers.switches(), torch.backends.cudnn.allow_tf32),
            tuple([(weight.data_ptr(), weight.requires_grad) for weight in layers.weights.values()]),
        )
        self._in_step[kind] += 1  # each pass of a step keeps activations of its own until the backward pass
        key = kind, self._in_step[kind]
        known = self._before.get(key, 0)
        if isinstance(known, int):
            known = (known >= self._sightings and self._record(layers, inputs)) or known + 1
        self._now[key] = known
        if isinstance(known, _Recording):
            self.replays += 1
            return known(inputs)
        features = layers.network.features(inputs)
        if features.requires_grad:
            features.register_hook(self._watch)
        return features

    def _watch(self, _: Tensor) -> None:
        self._stopped |= torch.is_grad_enabled()  # a gradient of a gradient, which a replay cannot give

    def _record(self, layers: Layers, inputs: Tensor) -> "_Recording | None":
        self.recordings += 1
        self._stopped, compiled = self.recordings >= _MOST_RECORDINGS, self._compute is not Network.features
        try:
            with _compiler_settings() if compiled else nullcontext():
                return _Recording(layers, self._compute, inputs)
        except Exception as error:  # of any type, since the compiler's settings are private to torch
            if out_of_memory(error):
                raise
            cause = str(error).strip().partition("\n")[0]
            say(f"The network cannot be {'compiled' if compiled else 'recorded'}, so it trains more slowly: {cause}")
            self._compute, self._stopped = Network.features, self._stopped or not compiled
            return None


class _Recording:
    def __init__(self, layers: Layers, compute: Compute, inputs: Tensor) -> None:
        self.device, self.forward, self.backward = inputs.device, torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        self.inputs = inputs.detach().clone().requires_grad_(inputs.requires_grad)
        trained = {name: weight for name, weight in layers.weights.items() if weight.requires_grad}
        self.weights, holder = list(trained.values()), _Holder(layers.network, compute)

        def run() -> tuple[Tensor, list[Tensor]]:
            # The weights' own autograd nodes belong to the usual stream, on which a recording must not depend.
            aliases: dict[str, Tensor] = {f"network.tail.{n}": nn.Parameter(w.detach()) for n, w in trained.items()}
            leaves = [*[self.inputs] * inputs.requires_grad, *aliases.values()]
            return torch.func.functional_call(holder, aliases, self.inputs), leaves

        def gradients(features: Tensor, leaves: list[Tensor], gradient: Tensor) -> tuple[Tensor | None, ...]:
            return torch.autograd.grad(features, leaves, gradient, retain_graph=True, allow_unused=True)

        def rehearse() -> None:
            features, leaves = run()
            if features.requires_grad:
                gradients(features, leaves, torch.ones_like(features))

        with torch.cuda.device(self.device), generator_restored(self.device), layers.aside(layers.switches()):
            torch.cuda.synchronize()
            stream = _stream(torch.cuda.current_device())
            try:
                with torch.cuda.stream(stream):
                    rehearse()  # which compiles, and chooses kernels
                    with _waiting_refused():  # here that is a plain error. In a recording it would spoil the generator.
                        rehearse()
            finally:
                torch.cuda.synchronize()
            with _recorded(self.forward, stream, None):
                features, leaves = run()
            self.features = features.detach()
            self.has_gradient, self.gradient = features.requires_grad, torch.empty_like(self.features)
            if self.has_gradient:
                with _recorded(self.backward, stream, self.forward.pool()):
                    self.gradients = gradients(features, leaves, self.gradient)

    def __call__(self, inputs: Tensor) -> Tensor:
        return _Replay.apply(self, inputs, *self.weights) if self.has_gradient else self.replay(inputs)

    def replay(self, inputs: Tensor) -> Tensor:
        with torch.no_grad():
            self.inputs.copy_(inputs)
        self.forward.replay()
        return self.features.clone()


class _Replay(torch.autograd.Function):
    """Results are copies, since the next replay overwrites a graph's own."""

    @staticmethod
    def forward(context: Any, recording: _Recording, inputs: Tensor, *_: Tensor) -> Tensor:
        context.recording = recording
        return recording.replay(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise FewlabelError("This method takes gradients of gradients, so it needs --set launch=eager.")
        recording = context.recording
        recording.gradient.copy_(gradient)
        recording.backward.replay()
        copies = iter(torch._foreach_mul([each for each in recording.gradients if each is not None], 1))
        results = [None if each is None else next(copies) for each in recording.gradients]
        return None, *[None] * (not recording.inputs.requires_grad), *results


class _Holder(nn.Module):
    """``functional_call`` calls only ``forward``."""

    def __init__(self, network: Network, compute: Compute) -> None:
        super().__init__()
        self.network, self.compute = network, compute

    def forward(self, inputs: Tensor) -> Tensor:
        return self.compute(self.network, inputs)


@cache
def _stream(device: int) -> torch.cuda.Stream:
    """One for all recordings, since cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(device)


@contextmanager
def _recorded(graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream, pool: Any) -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()  # freeing an older graph would spoil this one
    try:
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):  # NCCL has threads of its own
            yield
    finally:
        if collecting:
            gc.enable()


@contextmanager
def _waiting_refused() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


@contextmanager
def _compiler_settings() -> Iterator[None]:
    """Each kind of pass is compiled apart, and a backward pass must leave the activations whole for another."""
    from torch._dynamo import config as dynamo
    from torch._functorch import config as functorch

    with dynamo.patch(recompile_limit=_MOST_RECORDINGS), functorch.patch(donated_buffer=False):
        yield
