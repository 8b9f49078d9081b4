"""Where a network runs, and in what precision."""

import ctypes
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import cast

import torch

from fewlabel.errors import FewlabelError
from fewlabel.networks.architecture import Precision


@dataclass(frozen=True)
class Engine:
    device: torch.device
    precision: Precision

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bfloat16" else torch.float32

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16")

    def wait(self) -> None:
        """Block until queued work is done, for timing."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


def find_engine(device: str = "auto", precision: str = "auto") -> Engine:
    """``auto`` takes a GPU if there is one, and bfloat16 where the hardware computes in it, or else int8."""
    found = _find_device(device)
    if found.type == "cpu":
        _keep_heap()
    if precision == "auto":
        precision = fast_precisions(found)[0]
    elif precision == "int8" and precision not in fast_precisions(found):
        raise FewlabelError("dtype=int8 needs a CPU with AVX2 as the device. Use dtype=auto.")
    return Engine(found, cast(Precision, precision))


def fast_precisions(device: torch.device) -> list[Precision]:
    """Those that the hardware computes in, the preferred one first."""
    cpu = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    on_gpu = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    present: dict[Precision, object] = {
        "bfloat16": on_gpu or cpu.get("avx512_bf16"),
        "int8": cpu.get("avx2") and torch.backends.mkldnn.is_available(),
        "float32": True,
    }
    return [precision for precision, fast in present.items() if fast]


def _find_device(name: str) -> torch.device:
    gpus = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if name == "auto":
        return torch.device(next((kind for kind, count in gpus.items() if count), "cpu"))
    present = ["cpu", *(kind for kind, count in gpus.items() if count), *(f"cuda:{n}" for n in range(gpus["cuda"]))]
    if name.lower() not in present:
        raise FewlabelError(f"This machine has no device '{name}'. It has: {', '.join(present)}.")
    return torch.device(name.lower())


@cache
def _keep_heap() -> None:
    """Stop glibc from unmapping each freed activation: faulting them in again can cost half of a step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, gibibyte = -1, -3, 1 << 30
        for parameter in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, gibibyte)
