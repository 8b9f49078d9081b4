"""Families of timm backbones. One object says where its weights lie, how it is built, and what it knows of words."""

import difflib
import math
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar, Literal

import timm
import torch
from safetensors import safe_open
from timm.models import PretrainedCfg, get_pretrained_cfg
from torch import nn

from fewlabel.errors import FewlabelError
from fewlabel.networks.small import SMALL_BACKBONES
from fewlabel.networks.text_prior import CLIP_CONFIG, ZeroShot
from fewlabel.networks.weights import downloaded, hub_file


@dataclass(frozen=True)
class Family:
    """Any timm model, taken as timm has it."""

    config: PretrainedCfg

    pattern: ClassVar[str] = "*"
    """Of its members' architectures, as ``timm.list_models`` takes it."""
    stretch: ClassVar[Literal["pillow"] | None] = "pillow"  # which gives DINOv2 a point of accuracy on small images

    @property
    def architecture(self) -> str:
        return str(self.config.architecture)

    @property
    def files(self) -> tuple[str, ...]:
        """Those that may hold its weights on the hub, the preferred one first."""
        return "model.safetensors", "pytorch_model.bin"

    @property
    def is_here(self) -> bool:
        """Whether its weights need no download."""
        return downloaded(str(self.config.hf_hub_id), *self.files) is not None

    def weights(self) -> Path:
        """Downloaded on first use."""
        if not self.config.hf_hub_id:
            raise FewlabelError(
                f"The backbone '{self.config.architecture}' has no pretrained weights on the hub. Use --tune scratch."
            )
        return hub_file(self.config.hf_hub_id, *self.files)

    def further_files(self, weights: Path) -> list[Path]:
        """What a run may read from the hub beside these weights, downloaded now."""
        return []

    def place_patches(self, stem: nn.Module, weights: Path) -> None:
        """Correct the position embeddings that timm made for another size than the trained one."""

    def zero_shot(self, weights: Path) -> ZeroShot | None:
        """The source of the class-name prior, if these weights include a text tower."""
        return None


class Clip(Family):
    """The image towers of CLIP models. A transformer that was not fine-tuned may come with its text tower."""

    pattern = "*_clip_*"
    stretch = None  # its recipe was tuned with torch's kernel
    _BOTH_TOWERS = "open_clip_model.safetensors"

    @property
    def architecture(self) -> str:
        """timm builds weights that were trained with QuickGELU with GELU, and only its notes say so."""
        quick = super().architecture.replace("_clip_", "_clip_quickgelu_")
        return quick if "QuickGELU" in str(self.config.notes) and timm.is_model(quick) else super().architecture

    @property
    def files(self) -> tuple[str, ...]:
        as_published = self.architecture.startswith("vit_") and "ft_" not in (self.config.tag or "ft_")
        return (self._BOTH_TOWERS, *super().files) if as_published else super().files

    def further_files(self, weights: Path) -> list[Path]:
        return [hub_file(str(self.config.hf_hub_id), CLIP_CONFIG)] if self._has_both(weights) else []

    @torch.no_grad()
    def place_patches(self, stem: nn.Module, weights: Path) -> None:
        """Give the patches the positions of the middle of the trained grid, as if the image had a margin.

        timm resamples the whole grid. CLIP has never seen such blends, and loses up to three points on faces with them.
        """
        if not self._has_both(weights):
            return
        with safe_open(weights, "pt") as file:
            trained = file.get_tensor("visual.positional_embedding")[1:]
        patches = stem.get_parameter("pos_embed")[0, 1:]
        full, side = math.isqrt(len(trained)), math.isqrt(len(patches))
        if side < full:
            middle = slice((full - side) // 2, (full + side) // 2)
            patches.copy_(trained.view(full, full, -1)[middle, middle].flatten(0, 1))

    def zero_shot(self, weights: Path) -> ZeroShot | None:
        readable = self._has_both(weights) and ZeroShot.can_read(weights)
        return ZeroShot(str(self.config.hf_hub_id), weights) if readable else None

    def _has_both(self, weights: Path) -> bool:
        return weights.name == self._BOTH_TOWERS


_FAMILIES = Clip, Family  # the first that matches


def family_of(name: str) -> Family:
    """By a timm model's name, with or without the tag of its weights."""
    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        close = difflib.get_close_matches(name, [*SMALL_BACKBONES, *timm.list_models()], 3)
        raise FewlabelError(
            f"Unknown backbone '{name}': it is no timm model, no folder, and none of {', '.join(SMALL_BACKBONES)}."
            + (f" Close names: {', '.join(close)}." if close else "")
        )
    try:
        config = get_pretrained_cfg(name) or PretrainedCfg(architecture=name)
    except RuntimeError as error:
        known = ", ".join(timm.list_pretrained(name.split(".")[0] + ".*")) or "none"
        raise FewlabelError(f"timm has no weights named '{name}'. For that model it has: {known}.") from error
    return next(kind for kind in _FAMILIES if fnmatchcase(str(config.architecture), kind.pattern))(config)
