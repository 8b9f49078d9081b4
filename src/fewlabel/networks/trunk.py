"""The frozen part of a network: from stored pixels to what the trained part reads."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
import xxhash
from torch import Tensor, nn

from fewlabel.networks import int8
from fewlabel.networks.architecture import Architecture
from fewlabel.networks.devices import Engine, image_layout
from fewlabel.runtime.transfer import to_device


def as_batch(pixels: np.ndarray, device: torch.device) -> Tensor:
    """Stored pixels ``[N, H, W, 3]`` as a channels-last uint8 batch ``[N, 3, H, W]``."""
    return to_device(pixels, device).permute(0, 3, 1, 2)


def in_fixed_batches(function: Callable[[Tensor], Tensor], rows: Tensor, batch: int) -> Tensor:
    """Apply ``function`` in batches of one shape.

    Kernels are chosen by shape and round differently, so only padding makes a row's result exactly independent of
    the rows that came with it.
    """
    results = []
    for chunk in rows.split(batch):
        padding = chunk.new_zeros(batch - len(chunk), *chunk.shape[1:])
        padded = torch.cat([chunk, padding]) if len(padding) else chunk
        layout = image_layout(padded.device) if padded.ndim == 4 else torch.contiguous_format
        results.append(function(padded.contiguous(memory_format=layout))[: len(chunk)])
    return torch.cat(results)


class Trunk(nn.Module):
    """Resizes and normalises uint8 images, then runs the frozen stages, if there are any, in evaluation mode.

    ``engine`` is the one in effect: int8 gives way to float32 where no layer is frozen that would gain by it.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture, stages: nn.Module | None, engine: Engine) -> None:
        super().__init__()
        if engine.precision == "int8" and (stages is None or not int8.int8_layers(stages)):
            engine = replace(engine, precision="float32")
        self.architecture, self.engine = architecture, engine
        # float16 has too little range for weights, statistics and sums, so only its products are in it.
        self._dtype = torch.float32 if engine.precision == "float16" else engine.dtype
        self.stages = stages.to(self._dtype) if stages is not None else None
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(getattr(architecture, name)).view(3, 1, 1), persistent=False)
        self.requires_grad_(False).eval().to(engine.device)
        # Enough rows to fill the processor, and no more, since a short batch is padded to this many.
        self.batch = int(np.clip(2**19 // architecture.size**2, 8, 128)) * (1 if engine.device.type == "cpu" else 8)
        if stages is not None and engine.precision == "int8":
            self.batch = min(self.batch, int8.largest_batch(stages))

    @property
    def frozen(self) -> bool:
        """Whether it has weights, and so an output worth caching."""
        return self.stages is not None

    def in_batches_of(self, batch: int) -> "Trunk":
        """The same weights. On some machines the outputs then round otherwise, so they are not for the cache."""
        if self.engine.precision == "int8":
            _ = self._in_int8  # so that the two share it
        other = copy.copy(self)
        other.batch = batch
        return other

    def normalised(self, images: Tensor) -> Tensor:
        x, side, size = images.float(), images.shape[-1], self.architecture.size
        smooth = side > size or self.architecture.stretch == "pillow"  # torch takes Pillow's kernel to antialias
        light = self.engine.precision == "int8" or (self.stages is None and x.is_cpu and size >= 64)
        if side < size and light:  # the same stretch in a fraction of the time
            stretch = F.interpolate(torch.eye(side)[None, None], (size, side), mode="bicubic", antialias=smooth)[0, 0]
            x = (stretch @ (x @ stretch.T)).clamp_(0, 255)
        elif side != size:
            x = F.interpolate(x, size, mode="bicubic", antialias=smooth).clamp_(0, 255)
        return x.sub_(self.mean).div_(self.std)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        """The output of frozen stages is rounded to float16 as the cache stores it, cached or not."""
        if self.stages is None:
            return self.normalised(images)
        stages = self._in_int8[0] if self.engine.precision == "int8" else self.stages
        limit = torch.finfo(torch.float16).max
        output = in_fixed_batches(lambda x: self._through(stages, self.normalised(x)), images, self.batch)
        return output.float().clamp_(-limit, limit).half()

    def _through(self, stages: nn.Module, x: Tensor) -> Tensor:
        if self.engine.precision != "float16":
            return stages(x.to(self._dtype))
        with self.engine.autocast():
            output = stages(x.clone()).float()
        if (overflowed := ~output.flatten(1).isfinite().all(1)).any():
            output[overflowed] = stages(x)[overflowed]
        return output

    @torch.no_grad()
    def blank_output(self) -> Tensor:
        """An output of the right shape for one image, at a fraction of the cost of ``forward``'s whole batch."""
        size = self.architecture.size
        blank = torch.zeros(1, 3, size, size, device=self.engine.device)
        return blank if self.stages is None else self.stages(blank.to(self._dtype))

    def for_inference(self, tail: nn.Module) -> nn.Module:
        """A tail that reads this trunk's output and is no longer trained: behind an int8 trunk, a copy in int8."""
        return int8.in_int8(tail.eval(), self._in_int8[1])[0] if self.engine.precision == "int8" else tail

    @cached_property
    def _in_int8(self) -> tuple[nn.Module, Tensor]:
        """Made on first use and kept out of the state, which holds the weights as they came."""
        assert self.stages is not None
        return int8.in_int8(self.stages, int8.clouds(self.architecture.size))

    @cached_property
    def fingerprint(self) -> str:
        """Names everything that decides the output: weights, cut point, size, device kind, kernels and precision."""
        arithmetic = int8.RECIPE if self.engine.precision == "int8" else self.engine.precision
        architecture = self.architecture.model_dump_json(exclude_none=True)
        described = architecture, self.stages, self.engine.device.type, arithmetic
        digest = xxhash.xxh3_128(repr(described).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy())
        return digest.hexdigest()[:24]
