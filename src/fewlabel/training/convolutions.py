"""Winograd and few-pixel convolutions, for training in float32 on a CPU, where torch's own already run at its peak.

Both take and give channels-last tensors, and match ``conv2d`` to about 1e-6.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016): each matrix takes one axis to its values at 0, ±1, ±2 and infinity.
_OF_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OF_OUTPUT = np.array([[1, 0, 0, 0], [1, 1, 1, 1], [1, -1, 1, -1], [1, 2, 4, 8], [1, -2, 4, -8], [0, 0, 0, 1]])
_OF_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_POINTS = 36  # of a tile, ordered by column and then by row
_OF_KERNELS = torch.from_numpy(np.einsum("rh,cw->crhw", _OF_KERNEL, _OF_KERNEL).reshape(_POINTS, 9)).float()
_OF_TURNED_KERNELS = _OF_KERNELS.flip(1)
_FORWARD_CHANNELS = 48  # with fewer, only the backward pass repays the transforms, as it uses them twice
_PIECE_TILES = 256  # for each thread: enough for a matrix product, and few enough to stay in the cache


def replaceable_layers(network: nn.Module) -> list[nn.Conv2d]:
    """The layers that might gain. Other processors than AVX2 ones have other balances, which are not measured."""
    if torch.backends.cpu.get_cpu_capability() != "AVX2":
        return []
    return [
        layer
        for layer in network.modules()
        if type(layer) is nn.Conv2d
        and (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
        and not isinstance(layer.padding, str)
        and min(layer.in_channels, layer.out_channels) >= 32
    ]


def unstride_on_one_pixel(network: nn.Module) -> None:
    """In bfloat16 on a CPU, a strided convolution of a single pixel gets unset memory as its weights' gradient.

    A stride changes nothing there, so it is dropped.
    """

    def check(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].shape[-2:] == (1, 1):
            layer.stride = 1, 1

    for layer in (module for module in network.modules() if isinstance(module, nn.Conv2d)):
        if layer.stride != (1, 1) and layer.padding == tuple((k - 1) / 2 for k in layer.kernel_size):
            layer.register_forward_pre_hook(check)


@contextmanager
def fast_convolutions(layers: list[nn.Conv2d]) -> Iterator[None]:
    for layer in layers:
        vars(layer)["_conv_forward"] = partial(_convolve, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["_conv_forward"]


def _convolve(layer: nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if x.ndim != 4 or x.dtype != torch.float32 or (kind := _best(layer, *x.shape)) is None:
        return F.conv2d(x, weight, bias, layer.stride, layer.padding)
    y = kind.apply(x, weight, layer)
    return y if bias is None else y + bias[:, None, None]


def _best(layer: nn.Conv2d, count: int, channels: int, height: int, width: int) -> Any:
    if height * width <= (4 if layer.kernel_size != (1, 1) else 1) * layer.stride[0] ** 2 and channels >= 128:
        return _FewPixels
    tiles = -(-height // 4) * -(-width // 4)
    usual = (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
    return _Winograd if usual and height * width >= 9 * tiles and count * tiles >= 64 else None


class _Convolution(torch.autograd.Function):
    """A subclass works on images [N, H, W, C] and on weights [O, H, W, C]."""

    @staticmethod
    def result(x: Tensor, weight: Tensor, layer: Any) -> Tensor:
        raise NotImplementedError

    @staticmethod
    def gradients(x: Tensor, weight: Tensor, layer: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    @classmethod
    def forward(cls, context: Any, x: Tensor, weight: Tensor, layer: nn.Conv2d) -> Tensor:
        context.save_for_backward(x, weight)
        context.layer = layer
        return cls.result(_last(x), _last(weight), layer).permute(0, 3, 1, 2).detach()  # no view, for in-place layers

    @classmethod
    def backward(cls, context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, weight), layer = context.saved_tensors, context.layer
        if torch.is_grad_enabled():  # for a gradient of a gradient
            shape = None, layer.stride, layer.padding, (1, 1), False, (0, 0), 1
            return torch.ops.aten.convolution_backward(gradient, x, weight, *shape, (True, True, False))
        of_x, of_weight = cls.gradients(_last(x), _last(weight), layer, _last(gradient))
        return of_x.permute(0, 3, 1, 2), of_weight.permute(0, 3, 1, 2), None


def _last(tensor: Tensor) -> Tensor:
    return tensor.detach().permute(0, 2, 3, 1).contiguous()


class _FewPixels(_Convolution):
    """On a map of a few pixels, most of a kernel lies on the padding. This multiplies only what lies on the map."""

    @staticmethod
    def result(x: Tensor, weight: Tensor, layer: Any) -> Tensor:
        size, strips = _strips(x.shape[1:3], layer.kernel_size, layer.stride, layer.padding)
        y = x.new_zeros(len(x), *size, len(weight))
        for pixel, inputs, taps in strips:
            y[pixel].addmm_(x[inputs].flatten(1), weight[taps].flatten(1).T)
        return y

    @staticmethod
    def gradients(x: Tensor, weight: Tensor, layer: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        of_x, of_weight = torch.zeros_like(x), torch.zeros_like(weight)
        for pixel, inputs, taps in _strips(x.shape[1:3], layer.kernel_size, layer.stride, layer.padding)[1]:
            of_x[inputs].flatten(1).addmm_(gradient[pixel], weight[taps].flatten(1))
            of_weight[taps].flatten(1).addmm_(gradient[pixel].T, x[inputs].flatten(1))
        return of_x, of_weight


@cache
def _strips(size: Any, kernel: Any, stride: Any, padding: Any) -> tuple[list[int], list[Any]]:
    """The output's size, and for each of its pixels the runs of input pixels and of taps that meet."""
    outputs = [(size[axis] + 2 * padding[axis] - kernel[axis]) // stride[axis] + 1 for axis in range(2)]
    strips = []
    for row, column, tap in product(range(outputs[0]), range(outputs[1]), range(kernel[0])):
        line, left = row * stride[0] - padding[0] + tap, column * stride[1] - padding[1]
        start, end = max(left, 0), min(left + kernel[1], size[1])
        if 0 <= line < size[0] and start < end:
            strips.append((np.s_[:, row, column], np.s_[:, line, start:end], np.s_[:, tap, start - left : end - left]))
    return outputs, strips


class _Winograd(_Convolution):
    """A tile of 4 x 4 outputs takes 36 products in place of 144."""

    @staticmethod
    def result(x: Tensor, weight: Tensor, layer: Any) -> Tensor:
        if x.shape[3] < _FORWARD_CHANNELS:
            return _last(F.conv2d(x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), padding=1))
        kernels, parts = _at_points(_OF_KERNELS, weight).mT, []
        for part in _pieces(x):
            tiles = _tiles(*part.shape[:3])
            parts.append(tiles.to_pixels(tiles.of_input(part) @ kernels))
        return _joined(parts)

    @staticmethod
    def gradients(x: Tensor, weight: Tensor, layer: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """The input's gradient is a convolution with the turned kernel, whose transforms serve the weight's as well."""
        kernels, parts = _at_points(_OF_TURNED_KERNELS, weight), []
        of_kernels = torch.zeros_like(kernels)
        for part, its_x in zip(_pieces(gradient), _pieces(x), strict=True):
            tiles = _tiles(*part.shape[:3])
            points = tiles.of_input(part)
            parts.append(tiles.to_pixels(points @ kernels))
            of_kernels.baddbmm_(points.mT, tiles.of_output(its_x))
        of_weight = (_OF_TURNED_KERNELS.T @ of_kernels.flatten(1)).view(3, 3, *kernels.shape[1:])
        return _joined(parts), of_weight.permute(2, 0, 1, 3).contiguous()


def _at_points(transform: Tensor, weight: Tensor) -> Tensor:
    return (transform @ weight.permute(1, 2, 0, 3).reshape(9, -1)).view(_POINTS, len(weight), -1)


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0]


def _pieces(images: Tensor) -> tuple[Tensor, ...]:
    tiles = -(-images.shape[1] // 4) * -(-images.shape[2] // 4)
    return images.tensor_split(min(len(images), -(-len(images) * tiles // (_PIECE_TILES * torch.get_num_threads()))))


class _Sums:
    """A sparse matrix. ``embedding_bag`` is torch's one fast product with one."""

    def __init__(self, matrix: Any) -> None:
        matrix = matrix.tocsr().astype(np.float32)
        matrix.eliminate_zeros()
        self.columns = matrix.shape[1]
        self.places, self.starts, self.factors = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))

    def __call__(self, values: Tensor) -> Tensor:
        rows = values.view(self.columns, -1)
        return F.embedding_bag(
            self.places, rows, self.starts, mode="sum", per_sample_weights=self.factors, include_last_offset=True
        )


class _Tiles:
    """Between images and their tiles' values [36, tiles, C]. Padding, cutting and transforming are one sum an axis."""

    def __init__(self, count: int, height: int, width: int) -> None:
        self.shape = count, height, width

        def both_axes(transform: np.ndarray, overlap: int) -> tuple[Any, Any]:
            rows = _along(transform, overlap, count, height)
            return rows, _along(transform, overlap, rows.shape[0], width)

        self._of_input = [_Sums(matrix) for matrix in both_axes(_OF_INPUT, 1)]
        self._of_output = [_Sums(matrix) for matrix in both_axes(_OF_OUTPUT, 0)]
        self._to_pixels = [_Sums(matrix.T) for matrix in both_axes(_OF_OUTPUT, 0)]

    def of_input(self, images: Tensor) -> Tensor:
        return self._of_input[1](self._of_input[0](images)).view(_POINTS, -1, images.shape[3])

    def of_output(self, images: Tensor) -> Tensor:
        return self._of_output[1](self._of_output[0](images)).view(_POINTS, -1, images.shape[3])

    def to_pixels(self, points: Tensor) -> Tensor:
        return self._to_pixels[0](self._to_pixels[1](points)).view(*self.shape, -1)


_tiles = lru_cache(maxsize=64)(_Tiles)


def _along(transform: np.ndarray, overlap: int, lines: int, length: int) -> Any:
    """From [lines, length] to [6, lines, tiles]. What lies beyond a line's ends counts as zero."""
    from scipy import sparse  # which takes a while, and most runs never get here

    windows = [np.eye(transform.shape[1], length, start - overlap) for start in range(0, length, 4)]
    by_point = (transform @ np.stack(windows)).swapaxes(0, 1)
    return sparse.vstack([sparse.kron(sparse.eye_array(lines), sparse.csr_array(point)) for point in by_point])
