"""The backbones that are always trained from scratch. Each is a list of stages that ends in pooled features."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="leaky_relu")
    return layer


def _activation(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.LeakyReLU(0.1, inplace=True))


class _WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, activate_shortcut: bool) -> None:
        super().__init__()
        self.activation = _activation(inputs)
        self.residual = nn.Sequential(
            _convolution(inputs, outputs, stride), _activation(outputs), _convolution(outputs, outputs)
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if inputs != outputs else nn.Identity()
        self.activate_shortcut = activate_shortcut

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activation(x)
        return self.residual(activated) + self.shortcut(activated if self.activate_shortcut else x)


def wide_resnet(width: int) -> list[nn.Module]:
    """WRN-28 (Zagoruyko and Komodakis, 2016) as the semi-supervised literature uses it, with leaky ReLU."""
    stages: list[nn.Module] = [_convolution(3, 16)]
    channels = 16
    for group in range(3):
        for block in range(4):
            outputs, stride = 16 * width << group, 2 if group and not block else 1
            stages.append(_WideBlock(channels, outputs, stride, activate_shortcut=group == block == 0))
            channels = outputs
    return [*stages, nn.Sequential(_activation(channels), nn.AdaptiveAvgPool2d(1), nn.Flatten())]


def lenet5() -> list[nn.Module]:
    """LeNet-5 (LeCun et al., 1998) with ReLU and max pooling. Made for 32 px; other sizes are pooled to fit."""
    return [
        nn.Sequential(nn.Conv2d(3, 6, 5), nn.ReLU(), nn.MaxPool2d(2)),
        nn.Sequential(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.AdaptiveMaxPool2d(5), nn.Flatten()),
        nn.Sequential(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()),
    ]


def tiny() -> list[nn.Module]:
    """Four convolutions, for images of about 8 to 64 px."""
    layers = [(3, 16, 1), (16, 32, 2), (32, 64, 2), (64, 64, 1)]
    return [*_convolution_stages(layers), nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten())]


def compact() -> list[nn.Module]:
    """Seven convolutions with 0.8 million weights: the student of ``export --small``."""
    layers = [(3, 32, 2), (32, 48, 1), (48, 80, 2), (80, 80, 1), (80, 160, 2), (160, 160, 1), (160, 224, 2)]
    return [*_convolution_stages(layers), nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())]


def _convolution_stages(layers: list[tuple[int, int, int]]) -> list[nn.Module]:
    return [nn.Sequential(_convolution(*layer), _activation(layer[1])) for layer in layers]


SMALL_BACKBONES: dict[str, Callable[[], list[nn.Module]]] = {
    "wrn-28-2": partial(wide_resnet, 2),
    "wrn-28-8": partial(wide_resnet, 8),
    "lenet5": lenet5,
    "tiny": tiny,
    "compact": compact,
}
