"""A run's backbone, loaded once and shared by all of its trainings."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from fewlabel.data.images import Images
from fewlabel.errors import FewlabelError
from fewlabel.networks.architecture import Architecture
from fewlabel.networks.backbones import beside_another, build_stages, find_family, pretrained_weights, reinitialise
from fewlabel.networks.devices import find_engine, frozen_in_int8
from fewlabel.networks.feature_cache import FeatureCache, trunk_outputs
from fewlabel.networks.initialisation import seeded
from fewlabel.networks.int8 import int8_layers
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk
from fewlabel.networks.tuning import Tuning, find_tuning
from fewlabel.recipes.settings import Settings
from fewlabel.runtime.seeds import derive_seed

if TYPE_CHECKING:
    from fewlabel.networks.text_prior import ZeroShot


class Backbone:
    def __init__(self, settings: Settings, architecture: Architecture) -> None:
        run = settings.run
        self.architecture, self._own, self._scratch = architecture, settings.own, not settings.tuning.keeps_weights
        self.engine = find_engine(run.device, run.dtype)
        weights = None if self._scratch else pretrained_weights(run.backbone)
        self.pretrained = weights is not None
        self._stages = build_stages(architecture, weights, settings.own)
        self.zero_shot: ZeroShot | None = None
        """What a pretrained backbone with a text tower makes of words."""
        if weights is not None and (family := find_family(run.backbone)):
            family.place_patches(self._stages[0], weights)
            self.zero_shot = family.zero_shot(weights)
        if architecture.beside:
            if self.zero_shot is None or len(self._stages) == 1 or run.inner_layers:
                raise FewlabelError("beside needs a pretrained CLIP transformer as the backbone, without inner_layers.")
            self._stages = beside_another(architecture, self._stages, pretrained_weights(run.beside))
        wholly_frozen = run.dtype == "auto" and settings.tuning.head_only
        if wholly_frozen and int8_layers(nn.Sequential(*self._stages)) and frozen_in_int8(self.engine.device):
            self.engine = find_engine(run.device, "int8")
        self.divide(settings.tuning, run.inner_layers)

    @property
    def bytes(self) -> int:
        """Of its weights."""
        return sum(tensor.nbytes for stage in self._stages for tensor in stage.state_dict().values())

    def divide(self, tuning: Tuning, inner_layers: int) -> None:
        """Cut the stages into a frozen trunk and a tail."""
        frozen, self._tail = tuning.cut(self._stages, inner_layers)
        self.trunk = Trunk(self.architecture, frozen, self.engine)
        self.cache = FeatureCache(self.trunk)
        size = self.architecture.size
        self._frozen: dict[int, Backbone] = {}
        for stale in "_inference_tail", "_row_bytes":
            vars(self).pop(stale, None)
        if self._tail is not None:
            self._tail.to(self.engine.device).eval()
        try:
            self.width = self._pooled(self._tail, self.trunk.blank_output()).shape[1]
        except RuntimeError as error:
            raise FewlabelError(
                f"The backbone cannot take RGB images of {size} px: {error}. If it needs another side, give that with "
                "--size (size= in Python)."
            ) from error

    def frozen(self, inner_layers: int) -> "Backbone":
        """The same weights with no tail. A trunk changes its stages in place, so the tail's are copied."""
        if inner_layers not in self._frozen:
            whole, tail = copy.copy(self), list(copy.deepcopy(self._tail) or [])
            whole._stages = self._stages[: len(self._stages) - len(tail)] + tail
            whole.divide(find_tuning("head"), inner_layers)
            self._frozen[inner_layers] = whole
        return self._frozen[inner_layers]

    def pooled(self, trunk_output: Tensor) -> Tensor:
        """The features of the backbone as it came, before any training."""
        return self._pooled(self._inference_tail, trunk_output)

    @cached_property
    def _inference_tail(self) -> nn.Module | None:
        return None if self._tail is None else self.trunk.for_inference(self._tail)

    @torch.no_grad()
    def _pooled(self, tail: nn.Module | None, trunk_output: Tensor) -> Tensor:
        if tail is None:
            return trunk_output.float()
        with self.engine.autocast():
            return tail(trunk_output.float()).float()

    def features(self, images: Images) -> Tensor:
        """``pooled`` for at least one image, through the cache."""
        batch = 4096 if self._tail is None else self.trunk.batch
        return torch.cat([self.pooled(output) for output in trunk_outputs(self.trunk, self.cache, images, batch)])

    def network(self, classes: int, seed: int) -> Network:
        """A fresh network: the pretrained tail again, or one with new random weights."""
        seed = derive_seed(seed, "weights")
        tail = copy.deepcopy(self._tail)
        if self._scratch and self._own is None:
            tail = nn.Sequential(*build_stages(self.architecture, seed=seed))
        elif self._scratch and tail is not None:
            reinitialise(tail, seed)
        with seeded(seed):
            return Network(tail, self.width, classes, self.engine, self._row_bytes)

    @cached_property
    def _row_bytes(self) -> int:
        """The difference between two batches, which leaves out the weights."""
        return 0 if self._tail is None else self._kept_bytes(self._tail, 2) - self._kept_bytes(self._tail, 1)

    def _kept_bytes(self, tail: nn.Module, rows: int) -> int:
        """What a pass of this many images keeps for the backward pass."""
        kept: dict[int, Tensor] = {}

        def note(tensor: Tensor) -> None:
            kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

        inputs = torch.cat([self.trunk.blank_output().float()] * rows)
        with torch.enable_grad(), self.engine.autocast(), torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
            tail(inputs)
        return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())
