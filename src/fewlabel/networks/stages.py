"""A timm model as a list of stages (stem, blocks, ending), so that it can be cut into a trunk and a tail."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import Attention
from timm.layers.activations import QuickGELU
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn

from fewlabel.errors import out_of_memory


def stages_of(model: nn.Module, size: int) -> list[nn.Module]:
    """The stages of a model that has no classifier, or the whole model as one stage where it cannot be cut."""
    example = torch.linspace(-1, 1, 3 * size * size).view(1, 3, size, size)
    with torch.no_grad():
        expected = model.eval()(example)
        try:
            stages = divide(model)
            same = torch.allclose(nn.Sequential(*stages).eval()(example), expected, rtol=1e-3, atol=1e-3)
        except Exception as error:  # its children are no chain, or timm has changed them
            if out_of_memory(error):
                raise
            same = False
    return stages if same else [model]


def divide(model: nn.Module) -> list[nn.Module]:
    """``stages_of`` without its proof that the stages compute what the model does."""
    return _transformer_stages(model) if type(model) is VisionTransformer else _sequential_stages(model)


def _sequential_stages(model: nn.Module) -> list[nn.Module]:
    """Most convolutional models list their children in running order, with the blocks in Sequentials."""
    children = list(model.children())
    groups = [
        index
        for index, (name, child) in enumerate(model.named_children())
        if isinstance(child, nn.Sequential) and name.startswith(("layer", "stage", "block", "features"))
    ]
    if not groups:
        return [model]
    middle = children[groups[0] : groups[-1] + 1]
    blocks = [block for group in middle for block in _blocks_in(group)]
    return [nn.Sequential(*children[: groups[0]]), *blocks, nn.Sequential(*children[groups[-1] + 1 :])]


def _blocks_in(module: nn.Module) -> list[nn.Module]:
    if type(module) is nn.Sequential:
        return [block for child in module for block in _blocks_in(child)]
    return [module]


def _transformer_stages(model: Any) -> list[nn.Module]:
    blocks = list(model.blocks)
    for block in blocks:
        if isinstance(getattr(getattr(block, "mlp", None), "act", None), QuickGELU):
            block.mlp.act = _FusedQuickGELU()
    last = blocks[-1]
    if model.global_pool == "token" and type(last) is Block and type(last.attn) is Attention:
        blocks[-1] = _ClassTokenBlock(last)
    return [_TransformerStem(model), *blocks, _TransformerEnding(model)]


class _FusedQuickGELU(nn.Module):
    """x·σ(1.702x) through SiLU, which spares two large temporaries."""

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x.mul_(1.702), inplace=True).div_(1.702)


class _TransformerPart(VisionTransformer):
    """A model that holds only these of its layers, and lets data pass through the others. timm's own methods run it."""

    def __init__(self, model: nn.Module, *held: str) -> None:
        nn.Module.__init__(self)
        for name in held:
            setattr(self, name, getattr(model, name))
        passages = {name: nn.Sequential() for name, _ in model.named_children() if name not in held}
        vars(self).update(vars(model) | passages | vars(self))  # so neither is in the state


class _TransformerStem(_TransformerPart):
    """Patches, positions and the class token: a VisionTransformer up to its first block."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model, "patch_embed", "cls_token", "reg_token", "pos_embed", "pos_drop", "norm_pre")

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return self.forward_features(x)


class _TransformerEnding(_TransformerPart):
    def __init__(self, model: nn.Module) -> None:
        super().__init__(model, "norm", "attn_pool", "fc_norm")

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return self.forward_head(self.norm(x), pre_logits=True)


class _ClassTokenBlock(nn.Module):
    """The last block, computed only for the class token, which is all that the ending reads."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        try:
            return self._for_one_query(x)
        except AttributeError:  # timm has renamed a part of its blocks
            return self.block(x)[:, :1]

    def _for_one_query(self, x: Tensor) -> Tensor:
        block, attention = self.block, self.block.attn
        qkv = attention.qkv(block.norm1(x)).unflatten(2, (3, attention.num_heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(attention.q_norm(query[:, :, :1]), attention.k_norm(key), value)
        x = x[:, :1] + block.ls1(attention.proj(attention.norm(mixed.transpose(1, 2).flatten(2))))
        return x + block.ls2(block.mlp(block.norm2(x)))


class WithInnerLayers(nn.Module):
    """Runs all stages, and appends to the pooled features the spatial means of some inner stages' outputs.

    Later blocks discard detail that their pretraining did not need, such as much of a face's expression.
    """

    def __init__(self, stages: Sequence[nn.Module], count: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.tapped = range(len(stages) - 4, 0, -2)[:count]  # every second block, from the third-last down

    def forward(self, x: Tensor) -> Tensor:
        means = []
        for index, stage in enumerate(self.stages):
            x = stage(x)
            if index in self.tapped:
                means.append(x[:, 1:].float().mean(1) if x.ndim == 3 else x.float().mean((2, 3)))
        return torch.cat([x.float(), *means], dim=1)
