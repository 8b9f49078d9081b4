"""Backbones by name: ours, timm's, a folder of timm weights, or the user's own module."""

import copy
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from fewlabel.errors import FewlabelError
from fewlabel.networks.architecture import Architecture
from fewlabel.networks.initialisation import seeded, undrawn
from fewlabel.networks.small import SMALL_BACKBONES

if TYPE_CHECKING:
    from fewlabel.networks.families import Family

_USUAL_SIZE = 224  # larger inputs cost far more than they gain
OWN_MODULE = "own"
"""The name under which a user's ``nn.Module`` is recorded."""


def describe(backbone: str, size: int | None, natural_side: int) -> Architecture:
    """Look a backbone up. Without a ``size``, ours take the images' own and timm's 224 px, or their own if need be."""
    if backbone in SMALL_BACKBONES or backbone == OWN_MODULE:
        size = size or (
            32 if backbone == "lenet5" else min(max(natural_side, 16), 224 if backbone == OWN_MODULE else 64)
        )
        return Architecture(name=backbone, size=size)
    saved = _folder_config(Path(backbone)) if is_weights_folder(backbone) else {}
    family = find_family(backbone)
    assert family is not None
    config = family.config.to_dict() | saved.get("pretrained_cfg", {})

    def at(size: int) -> Architecture:
        arguments = saved.get("model_args", {}) | ({"img_size": size} if config["fixed_input_size"] else {})
        statistics = {"mean": config["mean"], "std": config["std"]}
        return Architecture(
            name=family.architecture, arguments=arguments, size=size, stretch=family.stretch, **statistics
        )

    trained = config["input_size"][-1]
    if size or trained <= _USUAL_SIZE:
        return at(size or trained)
    usual = at(_USUAL_SIZE)
    return usual if not config["fixed_input_size"] or _can_shrink(at(trained), usual) else at(trained)


def _can_shrink(trained: Architecture, smaller: Architecture) -> bool:
    """Whether timm can fit the weights of one size to another. It is tried on tensors that have shapes only."""
    try:
        with torch.device("meta"), warnings.catch_warnings(action="ignore"):  # that nothing is copied
            model = _timm_model(smaller, {"state_dict": _timm_model(trained).state_dict()})
            model.eval()(torch.zeros(1, 3, smaller.size, smaller.size))
    except (RuntimeError, AssertionError, ValueError):
        return False
    return True


def is_weights_folder(backbone: str) -> bool:
    """A folder that merely has a backbone's name, as a run's may, does not hide that backbone."""
    if backbone in SMALL_BACKBONES or backbone == OWN_MODULE or not Path(backbone).is_dir():
        return False
    import timm

    return (Path(backbone) / "config.json").exists() or not timm.is_model(backbone.removeprefix("timm/"))


def find_family(backbone: str) -> "Family | None":
    """Ours and the user's own module have none."""
    if backbone in SMALL_BACKBONES or backbone == OWN_MODULE:
        return None
    import timm  # which takes a second

    from fewlabel.networks.families import family_of

    if not is_weights_folder(backbone):
        return family_of(backbone)
    saved = _folder_config(Path(backbone))
    tagged = f"{saved['architecture']}.{saved.get('pretrained_cfg', {}).get('tag')}"
    if tagged in timm.list_pretrained():
        return family_of(tagged)
    family = family_of(saved["architecture"])
    return replace(family, config=replace(family.config, notes=None))  # which are about other weights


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
    if not is_weights_folder(backbone):
        return family.weights() if (family := find_family(backbone)) else None
    if not (file := Path(backbone) / "model.safetensors").is_file():
        raise FewlabelError(f"The weights folder {backbone} has no model.safetensors.")
    return file


def build_stages(
    architecture: Architecture, weights: Path | None = None, own: nn.Module | None = None, seed: int = 0
) -> list[nn.Module]:
    """The backbone as stem, blocks and an ending that gives pooled features. Without weights, ``seed`` draws them."""
    with seeded(seed):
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
        model = _timm_model(architecture)
        if architecture.beside:
            return beside_another(architecture, divide(model), None)
    return divide(model) if divided else [model]


def beside_another(architecture: Architecture, stages: list[nn.Module], weights: Path | None) -> list[nn.Module]:
    """These stages and those of ``architecture.beside``, as one stage."""
    from fewlabel.networks.beside import Beside

    assert architecture.beside is not None
    with torch.random.fork_rng(devices=[]), undrawn():
        return [Beside(architecture, stages, _filled_model(architecture.beside, weights))]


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

    with _naming_the_size(architecture, weights):
        return stages_of(_filled_model(architecture, weights), architecture.size)


def _filled_model(architecture: Architecture, weights: Path | None) -> nn.Module:
    if weights is None:
        return _timm_model(architecture)
    with _naming_the_size(architecture, weights), undrawn():
        model = _timm_model(architecture, _source_of(weights))
    if missing := [name for name, values in model.named_parameters() if values.flatten()[:1].isnan().any()]:
        raise FewlabelError(f"{weights} does not fit {architecture.name}: it has no values for {missing[0]}.")
    return model


@contextmanager
def _naming_the_size(architecture: Architecture, weights: Path | None) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError, ValueError) as error:
        raise FewlabelError(
            f"{architecture.name} cannot be built for images of {architecture.size} px"
            f"{f' from {weights}' if weights else ''}. If you gave --size, leave it out. timm says: {str(error)[:300]}"
        ) from error


def _source_of(weights: Path) -> dict[str, Any]:
    """A pickle is read here, since some releases of timm would run the code in it."""
    if weights.suffix == ".safetensors":
        return {"file": str(weights)}
    return {"state_dict": torch.load(weights, map_location="cpu", weights_only=True)}


def _timm_model(architecture: Architecture, source: dict[str, Any] | None = None) -> nn.Module:
    import timm

    # These would make timm read a file or a hub repository that the saved model's author chose.
    unsafe = {"checkpoint_path", "pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "cache_dir"}
    if not timm.is_model(architecture.name) or unsafe & architecture.arguments.keys():
        raise FewlabelError(f"'{architecture.name}' is not an architecture that the installed timm can build.")
    arguments: dict[str, Any] = architecture.arguments | {"num_classes": 0}
    return timm.create_model(
        architecture.name,
        pretrained=source is not None,
        pretrained_cfg_overlay=source | {"custom_load": False} if source else None,
        **arguments,
    )


def reinitialise(module: nn.Module, seed: int) -> None:
    """Draw new weights, on the CPU, for every layer that knows how."""
    with seeded(seed):
        for layer in module.cpu().modules():
            if callable(reset := getattr(layer, "reset_parameters", None)):
                reset()
