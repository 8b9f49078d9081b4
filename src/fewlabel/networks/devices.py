"""Where a network runs, and in what precision."""

import shutil
import warnings
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

import psutil
import torch
import torch.nn.functional as F

from fewlabel.errors import FewlabelError
from fewlabel.networks import int8
from fewlabel.networks.architecture import Precision
from fewlabel.runtime.progress import say

_HALVES = {"bfloat16": torch.bfloat16, "float16": torch.float16}
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@dataclass(frozen=True)
class Engine:
    device: torch.device
    precision: Precision

    @property
    def dtype(self) -> torch.dtype:
        return _HALVES.get(self.precision, torch.float32)

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, _HALVES.get(self.precision), enabled=self.precision in _HALVES)

    def wait(self) -> None:
        """Block until queued work is done, for timing."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


def image_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on Apple's GPUs batch norm and pooling have given wrong results in it."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def memory_of(device: torch.device) -> int:
    """The bytes that a run may fill. What is free just now does not count, so that a repeated run computes alike."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    if device.type == "mps":
        return torch.mps.recommended_max_memory()  # beyond it a Mac swaps, long before an allocation fails
    limits = [psutil.virtual_memory().total]
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_bytes()))
    return min(limits) * 2 // 3


def find_engine(device: str = "auto", precision: str = "auto") -> Engine:
    """``auto`` takes a GPU if one works, and the first of the precisions that the hardware computes in."""
    found = _best_device() if device == "auto" else _named_device(device)
    if precision == "auto":
        precision = fast_precisions(found)[0]
    elif precision == "int8" and precision not in fast_precisions(found):
        raise FewlabelError("dtype=int8 needs a CPU with AVX2 as the device, and torch's int8 kernels. Use dtype=auto.")
    return Engine(found, cast(Precision, precision))


def fast_precisions(device: torch.device) -> list[Precision]:
    """Those that the hardware computes in, the preferred one first."""
    cpu = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    generation = torch.cuda.get_device_capability(device)[0] if device.type == "cuda" else 0
    present: dict[Precision, object] = {
        "bfloat16": generation >= 8 or cpu.get("avx512_bf16"),
        "float16": generation >= 7 or device.type == "mps",  # older cards have no tensor cores
        "int8": cpu.get("avx2") and torch.backends.mkldnn.is_available() and int8.kernels_work(),
        "float32": True,
    }
    return [precision for precision, fast in present.items() if fast]


def frozen_in_int8(device: torch.device) -> bool:
    """Whether a transformer that is not trained at all is fastest in int8. Only AMX makes bfloat16 faster on a CPU."""
    return "int8" in fast_precisions(device) and not torch.cpu.get_capabilities().get("amx_bf16")


def _listed_gpus() -> dict[str, int]:
    """By kind. The driver lists a card even if this build of torch cannot use it."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    return {kind: count for kind, count in counts.items() if count}


@cache
def _best_device() -> torch.device:
    for kind in _listed_gpus():
        if not (fault := _fault_of(kind)):
            return torch.device(kind)
        say(f"Running on the CPU, since torch cannot use the GPU: {fault}")
    if fault := _unseen_card():
        say(f"Running on the CPU. {fault}")
    return torch.device("cpu")


def _named_device(name: str) -> torch.device:
    gpus, name = _listed_gpus(), name.lower()
    present = ["cpu", *gpus, *(f"cuda:{n}" for n in range(gpus.get("cuda", 0)))]
    if name not in present:
        raise FewlabelError(
            f"This machine has no device '{name}'. It has: {', '.join(present)}. {_unseen_card()}".strip()
        )
    if name != "cpu" and (fault := _fault_of(name)):
        raise FewlabelError(f"Use --device cpu, since torch cannot use the device '{name}': {fault}")
    return torch.device(name)


def _unseen_card() -> str:
    if torch.backends.cuda.is_built() or not shutil.which("nvidia-smi"):
        return ""
    return "An NVIDIA driver is installed, but this torch is built without CUDA. docs/install.md says how to get one."


def _fault_of(name: str) -> str:
    """Why a trial kernel does not run on this GPU, or nothing if it does."""
    try:
        with warnings.catch_warnings(action="ignore"):  # which say at length what the error says
            _run_trial(name)
    except Exception as error:  # an old driver, a card that the build has no kernels for, or one that is full
        return (str(error).strip() or type(error).__name__).splitlines()[0]
    return ""


@cache
def _run_trial(name: str) -> None:
    ones = torch.ones(2, 2, 2, 2, device=name)
    if (F.conv2d(ones, ones).flatten(1) @ ones[0, 0]).sum().item() != 64:
        raise ArithmeticError("a trial computation gave a wrong result.")
