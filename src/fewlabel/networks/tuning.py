"""Tuning modes: which part of a backbone is trained, and all that follows from that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from torch import nn

from fewlabel.errors import FewlabelError
from fewlabel.networks.architecture import Architecture

Parts = tuple[nn.Module | None, nn.Sequential | None]
"""The frozen stages and the trained ones."""

_HEAD_KEYS = {"ridge", "inner_layers", "beside", "beside_size"}


@dataclass(frozen=True)
class Tuning:
    """``all``: the whole pretrained backbone is trained. The other modes say where they differ."""

    pattern: ClassVar[str] = "all"
    inputs: ClassVar[Literal["pixels", "activations", "features"]] = "pixels"
    """What the trained part reads."""
    keeps_weights: ClassVar[bool] = True
    default_method: ClassVar[str] = "fixmatch"
    idle_keys: ClassVar[set[str]] = _HEAD_KEYS | {"labelled_views", "pool_views"}
    """The settings that would do nothing."""
    least_steps: ClassVar[int] = 20
    """However short the time is."""

    name: str

    @property
    def cached(self) -> bool:
        """Whether part of the backbone is frozen, and its output cached."""
        return self.inputs != "pixels"

    @property
    def head_only(self) -> bool:
        """Whether all of it is frozen, so that a training takes seconds."""
        return self.inputs == "features"

    def cut(self, stages: Sequence[nn.Module], inner_layers: int = 0) -> Parts:
        return None, nn.Sequential(*stages)

    def trained_share(self, blocks: int) -> float:
        """About how much of the work of a backbone with this many blocks lies in the trained part."""
        return 1.0

    def optimiser(self, architecture: Architecture | None, on_cpu: bool) -> dict[str, Any]:
        """The same for every method. The architecture is None for the user's own network."""
        shared = {"optimiser": "adamw", "weight_decay": 0.05, "warmup": 0.1, "batch_size": 16 if on_cpu else 64}
        if architecture is None:
            return shared | {"learning_rate": 1e-3}
        if "img_size" in architecture.arguments:  # transformers take far smaller steps than convolutional networks
            return shared | {"learning_rate": 3e-5, "head_rate": 10.0, "layer_decay": 0.85}
        return shared | {"learning_rate": 3e-4, "head_rate": 2.0, "layer_decay": 0.9}

    def enough_steps(self, labelled_epoch: float, pool_epoch: float, taught: bool) -> float:
        """Beyond these, more time would be wasted. An epoch is given as the steps that it takes."""
        if taught:  # any longer, and a student learns its labels and its teacher's faults by heart
            return max(60, 2 * labelled_epoch, min(2 * pool_epoch, 200 if self.cached else 800))
        return max(100, 8 * labelled_epoch, 4 * pool_epoch)


class Scratch(Tuning):
    pattern = "scratch"
    keeps_weights = False
    idle_keys = Tuning.idle_keys | {"name_prior", "face_prompts", "descriptions"}

    def optimiser(self, architecture: Architecture | None, on_cpu: bool) -> dict[str, Any]:
        return {"optimiser": "sgd", "learning_rate": 0.03, "weight_decay": 5e-4, "batch_size": 16 if on_cpu else 64}

    def enough_steps(self, labelled_epoch: float, pool_epoch: float, taught: bool) -> float:
        return max(1000, 200 * labelled_epoch, 100 * pool_epoch)


class LastBlocks(Tuning):
    pattern = r"last:[1-9]\d*"
    inputs = "activations"
    idle_keys: ClassVar[set[str]] = _HEAD_KEYS

    @property
    def blocks(self) -> int:
        return int(self.name.partition(":")[2])

    def cut(self, stages: Sequence[nn.Module], inner_layers: int = 0) -> Parts:
        if (blocks := len(stages) - 2) < 1:
            raise FewlabelError("This backbone cannot be cut into blocks. Use --tune head or --tune all.")
        if self.blocks > blocks:
            raise FewlabelError(f"--tune {self.name} asks for more than this backbone's {blocks} blocks.")
        return nn.Sequential(*stages[: -self.blocks - 1]), nn.Sequential(*stages[-self.blocks - 1 :])

    def trained_share(self, blocks: int) -> float:
        return min((self.blocks - 0.65) / blocks, 1.0)  # the last block computes only the token that is read


class Head(Tuning):
    pattern = "head"
    inputs = "features"
    default_method = "self-training"
    idle_keys: ClassVar[set[str]] = {"layer_decay", "held_by"}
    least_steps = 100

    def cut(self, stages: Sequence[nn.Module], inner_layers: int = 0) -> Parts:
        if not inner_layers:
            return nn.Sequential(*stages), None
        from fewlabel.networks.stages import WithInnerLayers  # importing timm takes a second

        return WithInnerLayers(stages, inner_layers), None

    def trained_share(self, blocks: int) -> float:
        return 0.0

    def optimiser(self, architecture: Architecture | None, on_cpu: bool) -> dict[str, Any]:
        return {"optimiser": "adam", "learning_rate": 1.5e-4, "head_rate": 10.0, "weight_decay": 0.0, "batch_size": 64}

    def enough_steps(self, labelled_epoch: float, pool_epoch: float, taught: bool) -> float:
        return max(400, 4 * labelled_epoch)


def find_tuning(name: str) -> Tuning:
    for mode in Head, LastBlocks, Tuning, Scratch:
        if re.fullmatch(mode.pattern, name):
            return mode(name)
    raise ValueError("it should be head, last:N, all or scratch")
