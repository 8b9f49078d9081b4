"""The trained part of a network: a tail that gives features, and a linear classifier."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.networks.devices import Engine, image_layout

_ADAPTER_WIDTH = 32
_BIAS_GAIN = 30.0  # a head's many weights move a logit far faster than its one bias could


class Adapter(nn.Module):
    """The tail of ``--tune head``: a residual bottleneck that starts as the identity.

    All heads read its output, so that contrastive and rotation losses can reach the classifier.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.Linear(width, _ADAPTER_WIDTH)
        self.up = nn.Linear(_ADAPTER_WIDTH, width, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(x, F.gelu(self.down(x)), self.up.weight.T)


class Network(nn.Module):
    """``prepare`` turns the trunk's output into inputs, ``features`` runs the tail and ``classify`` gives logits.

    Pretrained features are standardised by stored constants. The classifier learns a correction to fixed weights,
    which hold the class-name prior, so that weight decay pulls towards that prior and not towards nothing.
    """

    centre: Tensor
    scale: Tensor
    prior: Tensor

    def __init__(
        self, stages: nn.Sequential | None, width: int, classes: int, engine: Engine, row_bytes: int = 0
    ) -> None:
        super().__init__()
        self.row_bytes = row_bytes
        """What the tail keeps of each image for the backward pass, or 0 if that is not known."""
        self.head_only, self.width, self.engine = stages is None, width, engine
        self.tail = Adapter(width) if stages is None else stages
        self.classifier = nn.Linear(width, classes)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("prior", torch.zeros(classes, width))
        self.to(engine.device, memory_format=image_layout(engine.device))  # type: ignore[call-overload]

    def prepare(self, trunk_output: Tensor) -> Tensor:
        """The inputs that methods mix and perturb: normalised pixels, cached activations or standardised features."""
        return self._standardised(trunk_output) if self.head_only else trunk_output.float()

    def features(self, inputs: Tensor) -> Tensor:
        if self.head_only:
            return self.tail(inputs)
        if inputs.ndim == 4:
            inputs = inputs.contiguous(memory_format=image_layout(inputs.device))
        with self.engine.autocast():
            pooled = self.tail(inputs)
        return self._standardised(pooled)

    def classify(self, features: Tensor) -> Tensor:
        bias = self.classifier.bias * (_BIAS_GAIN if self.head_only else 1.0)
        return F.linear(features, self.classifier.weight + self.prior, bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.classify(self.features(inputs))

    def _standardised(self, features: Tensor) -> Tensor:
        return (features - self.centre).mul_(self.scale)

    @torch.no_grad()
    def become_linear(self, weights: Tensor, bias: Tensor) -> None:
        """Make an untrained head give ``inputs @ weights.T + bias``."""
        self.prior.zero_()
        self.classifier.weight.copy_(weights)
        self.classifier.bias.copy_(bias / _BIAS_GAIN)

    @torch.no_grad()
    def start_from(self, features: Tensor, prior: Tensor | None) -> None:
        """Standardise like this sample of pretrained features, and start as the zero-shot classifier ``prior``.

        Centring on the sample removes the bias that class names have for all images of one kind.
        """
        spread = features.std(0, correction=0)
        self.centre.copy_(features.mean(0))
        self.scale.copy_(1 / (spread + 0.1 * spread.mean() + 1e-6))  # near-constant features stay small
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)
        if prior is not None:
            self.prior[:, : prior.shape[1]] = prior / self.scale[: prior.shape[1]]
