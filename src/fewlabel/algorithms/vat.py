"""Virtual adversarial training (Miyato et al., 2018), with entropy minimisation unless its weight is 0."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewlabel.algorithms.base import Method
from fewlabel.algorithms.settings import RampSettings, UnlabelledWeight
from fewlabel.algorithms.step import Step, generator_restored
from fewlabel.networks.network import Network

_REFERENCE_VALUES = 32 * 32 * 3  # the input size that published values of ε are for


class VAT(Method):
    summary = "A prediction should withstand the small change of its input that disturbs it most."

    class Settings(RampSettings, frozen=True):
        unlabelled_weight: UnlabelledWeight = 0.3
        entropy_weight: float = Field(0.06, ge=0, description="weight of entropy minimisation; 0 gives plain VAT")
        epsilon: float = Field(6.0, gt=0, description="length of the change, for a 32 px image; other inputs scale it")
        probe_step: float = Field(1e-3, gt=0, description="change of each value while seeking the direction (ξ)")
        power_iterations: int = Field(1, ge=0, description="refinements of the direction; 0 leaves it random")

    def loss(self, step: Step) -> Tensor:
        settings = self.settings
        (labelled,) = step.forward(step.labelled(self.weak))
        inputs = step.unlabelled(self.weak).inputs
        length = self._length(inputs)
        direction = _unit(_noise(step.random("direction"), inputs))
        # The probe's effect is tiny: rounding to bfloat16, or another dropout mask, would drown it.
        with _in_float32(step.network):
            with generator_restored(inputs.device), torch.set_grad_enabled(settings.entropy_weight > 0):
                clean = step.frozen(inputs).logits.log_softmax(1)
            for _ in range(settings.power_iterations):
                probed = (inputs + settings.probe_step * length * direction).requires_grad_()
                with generator_restored(inputs.device):
                    divergence = _divergence(clean, step.frozen(probed).logits)
                direction = _unit(torch.autograd.grad(divergence, probed)[0])

        change = settings.epsilon / math.sqrt(_REFERENCE_VALUES) * length * direction
        smoothness = settings.ramped(step) * _divergence(clean, step.frozen(inputs + change).logits)
        entropy = -(clean.exp() * clean).sum(1).mean()
        unlabelled_loss = settings.unlabelled_weight * smoothness + settings.entropy_weight * entropy
        return step.labelled_loss(labelled.logits) + unlabelled_loss

    def _length(self, inputs: Tensor) -> Tensor | float:
        """The length that changes are relative to. Normalised pixels count as of unit variance."""
        return math.sqrt(inputs[0].numel()) if self.task.inputs == "pixels" else _norms(inputs)


def _noise(draw: np.random.Generator, like: Tensor) -> Tensor:
    if like.is_cpu:
        return torch.from_numpy(draw.standard_normal(like.shape, np.float32))
    on_device = torch.Generator(like.device).manual_seed(int(draw.integers(1 << 62)))  # the host's would take longer
    return torch.randn(like.shape, generator=on_device, device=like.device)


def _divergence(clean: Tensor, logits: Tensor) -> Tensor:
    return F.kl_div(logits.log_softmax(1), clean.detach(), reduction="batchmean", log_target=True)


def _norms(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values, dim=tuple(range(1, values.ndim)), keepdim=True)


def _unit(values: Tensor) -> Tensor:
    """Rows of length one. A confident image's gradient is so small that its squares would underflow."""
    tiny = torch.finfo(values.dtype).tiny
    values = values / values.abs().amax(tuple(range(1, values.ndim)), keepdim=True).clamp(min=tiny)
    return values / _norms(values).clamp(min=tiny)


@contextmanager
def _in_float32(network: Network) -> Iterator[None]:
    """In full: by default a GPU's float32 convolutions keep only 10 bits."""
    engine, allowed = network.engine, torch.backends.cudnn.allow_tf32
    network.engine, torch.backends.cudnn.allow_tf32 = replace(engine, precision="float32"), False
    try:
        yield
    finally:
        network.engine, torch.backends.cudnn.allow_tf32 = engine, allowed
