"""Saving a model to a folder that stands alone, and loading it without running any of its content."""

import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.model.card import CARD, WEIGHTS, model_folder, read_card
from fewlabel.model.classifier import Model
from fewlabel.model.familiarity import Familiarity
from fewlabel.networks.backbones import unfilled_stages
from fewlabel.networks.devices import fast_precisions, find_engine
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk
from fewlabel.networks.tuning import find_tuning
from fewlabel.runtime.files import replacing, write_text

_LATER_STAGE = re.compile(r"(trunk(\.stages)+|network\.tail)\.[1-9]")


def _parts(model: Model) -> nn.ModuleDict:
    parts: dict[str, nn.Module] = {"trunk": model.trunk, "network": model.network}
    return nn.ModuleDict(parts | ({"familiarity": model.familiarity} if model.familiarity else {}))


def _narrowed(tensor: torch.Tensor) -> torch.Tensor:
    """Many pretrained weights were published in float16, and lose nothing by being stored so."""
    return tensor.half() if tensor.dtype == torch.float32 and torch.equal(tensor.half().float(), tensor) else tensor


def saved_bytes(trunk: Trunk) -> int:
    """What the frozen weights take in a saved model."""
    return sum(_narrowed(tensor).nbytes for tensor in trunk.state_dict().values())


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in _parts(model).state_dict().items()}
    tensors |= {name: _narrowed(tensor) for name, tensor in tensors.items() if name.startswith("trunk.")}
    with replacing(folder / WEIGHTS) as temporary:
        temporary.touch()
        usual_mode = temporary.stat().st_mode
        try:
            save_file(tensors, temporary)  # which needs no copy in memory, but lets only the owner read the file
        except SafetensorError as error:
            raise OSError(str(error)) from error
        temporary.chmod(usual_mode)
    write_text(folder / CARD, model.card.model_dump_json(indent=2) + "\n")


@naming_memory()
def load_model(path: Path, device: str = "auto", own: nn.Module | None = None) -> Model:
    """A model runs in the precision that it was scored in where the hardware has it, and else in float32."""
    folder = model_folder(path)
    card = read_card(folder)
    fast = fast_precisions(find_engine(device).device)
    engine = find_engine(device, card.precision if card.precision in fast else "float32")
    try:
        saved = load_file(folder / WEIGHTS)
    except (SafetensorError, OSError) as error:
        raise FewlabelError(f"{folder / WEIGHTS} is damaged or missing: {error}") from error
    try:
        stages = unfilled_stages(card.architecture, own, divided=any(map(_LATER_STAGE.match, saved)))
        frozen, tail = find_tuning(card.tune).cut(stages, card.inner_layers)
        with torch.random.fork_rng(devices=[]):  # loading a model must not move the caller's generator on
            network = Network(tail, card.width, len(card.classes), engine)
            familiarity = Familiarity.to_hold(saved, card)
        model = Model(card, Trunk(card.architecture, frozen, engine), network, familiarity=familiarity)
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise FewlabelError(f"{folder / CARD} describes no network that can be built: {error}") from error
    try:
        _parts(model).load_state_dict(saved)
    except RuntimeError as error:
        raise FewlabelError(f"The weights in {folder} do not fit the network: {str(error)[:300]}") from error
    _parts(model).to(engine.device)
    return model
