"""The optimiser, its schedule and the weight average."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from fewlabel.algorithms.base import Method
from fewlabel.networks.network import Network
from fewlabel.training.settings import TrainingSettings


def build_optimiser(network: Network, method: Method, settings: TrainingSettings) -> torch.optim.Optimizer:
    """One optimiser. Biases and norm scales, known by their rank, are not decayed."""
    stages = [network.tail] if network.head_only else list(network.tail.children())
    rates = [(stage, settings.layer_decay ** (len(stages) - 1 - depth)) for depth, stage in enumerate(stages)]
    # The ridge penalty of a head on frozen features would flatten a method's own heads, and the adapter under them.
    undecayed: list[nn.Module] = [method, network.tail] if method.owns_adapter else []
    if method.owns_adapter:
        rates = [(network.tail, settings.head_rate)]
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for module, rate in [*rates, (network.classifier, settings.head_rate), (method, settings.head_rate)]:
        for parameter in module.parameters():
            decayed = parameter.ndim > 1 and module not in undecayed
            groups.setdefault((rate, settings.weight_decay * decayed), []).append(parameter)
    listed = [{"params": members, "rate": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]
    # If float16 overflows in the first step, fused SGD skips it and is left with unset memory for its momentum.
    options: dict[str, Any] = {"lr": settings.learning_rate, "fused": None if _scales_loss(network) else True}
    if settings.optimiser == "sgd":
        return torch.optim.SGD(listed, momentum=0.9, nesterov=True, **options)
    return (torch.optim.Adam if settings.optimiser == "adam" else torch.optim.AdamW)(listed, **options)


def build_scaler(network: Network) -> torch.amp.GradScaler:
    """Keeps float16's small gradients from vanishing. In other precisions it does nothing.

    A step that overflows is skipped, so the scale starts lower than is usual: some trainings have only 20 steps.
    """
    return torch.amp.GradScaler(network.engine.device.type, 2.0**10, growth_interval=200, enabled=_scales_loss(network))


def _scales_loss(network: Network) -> bool:
    return network.engine.precision == "float16" and not network.head_only


def set_learning_rate(
    optimiser: torch.optim.Optimizer, settings: TrainingSettings, step: int, last_angle: float
) -> None:
    """A cosine, after an optional warm-up."""
    warm = min(1.0, (step + 1) / max(1.0, settings.warmup * settings.steps))
    rate = settings.learning_rate * warm * math.cos(last_angle * math.pi * step / settings.steps)
    for group in optimiser.param_groups:
        group["lr"] = rate * group["rate"]


class WeightAverage:
    """An exponential moving average of the weights. Buffers, such as batch norm's statistics, are copied."""

    def __init__(self, network: Network, decay: float) -> None:
        self.network, self.decay = copy.deepcopy(network).requires_grad_(False).eval(), decay
        self._weights = list(self.network.parameters()), list(network.parameters())
        self._buffers: dict[torch.dtype, tuple[list[Tensor], list[Tensor]]] = {}  # a GPU copies each type in one launch
        for copied, original in zip(self.network.tail.buffers(), network.tail.buffers(), strict=True):
            copies, originals = self._buffers.setdefault(original.dtype, ([], []))
            copies.append(copied)
            originals.append(original)

    @torch.no_grad()
    def update(self, step: int) -> None:
        decay = min(self.decay, (1 + step) / (10 + step))  # or a short run would keep much of its initial weights
        torch._foreach_lerp_(*self._weights, 1 - decay)  # type: ignore[arg-type]
        for copies, originals in self._buffers.values():
            torch._foreach_copy_(copies, originals)

    @torch.no_grad()
    def restore_buffers(self) -> None:
        """Put the trained network's buffers back to what they were at the last update."""
        for copies, originals in self._buffers.values():
            torch._foreach_copy_(originals, copies)
