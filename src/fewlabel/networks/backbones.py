"""Backbones by name: ours, timm's, a folder of timm weights, or the user's own module."""

import copy
import json
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from fewlabel.errors import FewlabelError
from fewlabel.networks.architecture import Architecture
from fewlabel.networks.small import SMALL_BACKBONES

OWN_MODULE = "own"
"""The name under which a user's ``nn.Module`` is recorded."""


def describe(backbone: str, size: int | None, natural_side: int) -> Architecture:
    """Look a backbone up. Without a ``size``, ours take the images' own and timm's the one they were trained at."""
    if backbone in SMALL_BACKBONES or backbone == OWN_MODULE:
        size = size or (
            32 if backbone == "lenet5" else min(max(natural_side, 16), 224 if backbone == OWN_MODULE else 64)
        )
        return Architecture(name=backbone, size=size)
    from fewlabel.networks.weights import timm_config  # importing timm takes a second

    if Path(backbone).is_dir():
        saved = _folder_config(Path(backbone))
        config = timm_config(saved["architecture"]).to_dict() | saved.get("pretrained_cfg", {})
        name, arguments = saved["architecture"], saved.get("model_args", {})
    else:
        config = timm_config(backbone).to_dict()
        name, arguments = config["architecture"], {}
    size = size or min(config["input_size"][-1], 224)
    if config["fixed_input_size"]:
        arguments = arguments | {"img_size": size}
    # Pillow's kernel gives DINOv2 a point of accuracy on small images. CLIP's recipe was tuned with torch's.
    stretch: Any = None if "_clip_" in name else "pillow"
    mean, std = config["mean"], config["std"]
    return Architecture(name=name, arguments=arguments, size=size, stretch=stretch, mean=mean, std=std)


def _folder_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        config["architecture"]
    except (OSError, ValueError, KeyError) as error:
        raise FewlabelError(
            f"{folder} is no folder of timm weights: it needs model.safetensors, and a config.json that names the "
            "architecture."
        ) from error
    return config


def pretrained_weights(backbone: str) -> Path | None:
    """The weights file of a backbone, downloaded if need be. Ours and the user's own module have none."""
    if backbone in SMALL_BACKBONES or backbone == OWN_MODULE:
        return None
    if not Path(backbone).is_dir():
        from fewlabel.networks.weights import weights_file

        return weights_file(backbone)
    if not (file := Path(backbone) / "model.safetensors").is_file():
        raise FewlabelError(f"The weights folder {backbone} has no model.safetensors.")
    return file


def build_stages(
    architecture: Architecture, weights: Path | None = None, own: nn.Module | None = None, seed: int = 0
) -> list[nn.Module]:
    """The backbone as stem, blocks and an ending that gives pooled features. Without weights, ``seed`` draws them."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if architecture.name in SMALL_BACKBONES:
            return SMALL_BACKBONES[architecture.name]()
        if architecture.name == OWN_MODULE:
            return _own_stages(own)
        return _timm_stages(architecture, weights)


def unfilled_stages(architecture: Architecture, own: nn.Module | None, divided: bool) -> list[nn.Module]:
    """``build_stages`` for saved weights to be loaded into. ``divided`` says whether it gave more than one stage."""
    if architecture.name in SMALL_BACKBONES or architecture.name == OWN_MODULE:
        return build_stages(architecture, own=own)
    from fewlabel.networks.stages import divide

    with torch.random.fork_rng(devices=[]), undrawn():
        model = _timm_model(architecture, None)
    return divide(model) if divided else [model]


def _own_stages(own: nn.Module | None) -> list[nn.Module]:
    if own is None:
        raise FewlabelError(
            "This model is built on a network of your own, whose code is not saved with it. Pass that network again "
            "from Python, as backbone=..."
        )
    module = copy.deepcopy(own).float()
    return [*module, nn.Flatten()] if type(module) is nn.Sequential else [module, nn.Flatten()]


def _timm_stages(architecture: Architecture, weights: Path | None) -> list[nn.Module]:
    from fewlabel.networks.stages import stages_of

    with undrawn() if weights else nullcontext():
        model = _timm_model(architecture, weights)
    if missing := [name for name, values in model.named_parameters() if values.flatten()[:1].isnan().any()]:
        raise FewlabelError(f"{weights} does not fit {architecture.name}: it has no values for {missing[0]}.")
    try:
        return stages_of(model, architecture.size)
    except (RuntimeError, AssertionError) as error:
        raise FewlabelError(f"{architecture.name} cannot take images of {architecture.size} px: {error}") from error


def _timm_model(architecture: Architecture, weights: Path | None) -> nn.Module:
    import timm

    # These would make timm read a file or a hub repository that the saved model's author chose.
    unsafe = {"checkpoint_path", "pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "cache_dir"}
    if not timm.is_model(architecture.name) or unsafe & architecture.arguments.keys():
        raise FewlabelError(f"'{architecture.name}' is not an architecture that the installed timm can build.")
    arguments: dict[str, Any] = architecture.arguments | {"num_classes": 0}
    return timm.create_model(
        architecture.name,
        pretrained=weights is not None,
        pretrained_cfg_overlay={"file": str(weights), "custom_load": False} if weights else None,
        **arguments,
    )


class undrawn(TorchFunctionMode):
    """Within the block, new layers get NaN in place of random weights, which take far longer to draw than to load."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensor = args[0] if args else kwargs.get("tensor")
        if isinstance(tensor, nn.Parameter) and func.__name__.endswith(("uniform_", "normal_", "erfinv_")):
            tensor.detach().fill_(torch.nan)
            return tensor
        return func(*args, **kwargs)


def reinitialise(module: nn.Module, seed: int) -> None:
    """Draw new weights for every layer that knows how."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for layer in module.modules():
            if callable(reset := getattr(layer, "reset_parameters", None)):
                reset()
