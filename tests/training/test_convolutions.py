import pytest
import torch
from torch import nn

from fewlabel.training import convolutions
from fewlabel.training.convolutions import fast_convolutions


def results(layer, x):
    """The output, the gradients, and a gradient of a gradient."""
    x = x.clone().requires_grad_()
    y = layer(x).tanh_()
    first = torch.autograd.grad(y.square().sum(), [x, *layer.parameters()], retain_graph=True)
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    return y, *first, *torch.autograd.grad(slope.square().sum(), layer.weight)


def runs_torchs_backward(layer, x):
    with torch.autograd.profiler.profile() as profile:
        torch.autograd.grad(layer(x).sum(), layer.weight)
    return any(event.name == "aten::convolution_backward" for event in profile.function_events)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride"),
    [
        ((5, 32, 16, 16), 3, 1),
        ((41, 56, 7, 10), 3, 1),
        ((64, 64, 3, 3), 3, 1),
        ((3, 128, 2, 2), 3, 1),
        ((3, 128, 1, 1), 3, 1),
        ((3, 128, 3, 4), 3, 2),
        ((3, 128, 1, 3), 5, 1),
        ((3, 128, 2, 2), 1, 2),
    ],
)
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format], ids=["last", "first"])
def test_a_shortened_convolution_is_torchs(shape, kernel, stride, layout, monkeypatch):
    monkeypatch.setattr(convolutions, "_PIECE_TILES", 20)
    torch.manual_seed(0)
    layer = nn.Conv2d(shape[1], 48, kernel, stride, kernel // 2, bias=stride == 2).to(memory_format=layout)
    x = torch.randn(shape).contiguous(memory_format=layout)
    assert runs_torchs_backward(layer, x)
    with fast_convolutions([layer]):
        assert not runs_torchs_backward(layer, x)
        got = results(layer, x)
    for ours, exact in zip(got, results(layer.double(), x.double()), strict=True):
        assert (ours - exact).norm() < 2e-5 * exact.norm()


def test_only_plain_wide_layers_are_shortened(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    others = [{"groups": 2}, {"dilation": 2}, {"padding_mode": "reflect"}, {"padding": "same"}]
    network = nn.Sequential(nn.Conv2d(32, 32, 3), nn.Conv2d(3, 32, 3), *(nn.Conv2d(32, 32, 3, **o) for o in others))
    assert convolutions.replaceable_layers(network) == [network[0]]
