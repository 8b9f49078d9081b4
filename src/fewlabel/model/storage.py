"""Saving a model to a folder that stands alone, and loading it without running any of its content."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from fewlabel.errors import FewlabelError
from fewlabel.files import replacing, write_text
from fewlabel.model.card import CARD, WEIGHTS, model_folder, read_card
from fewlabel.model.classifier import Model
from fewlabel.networks.backbones import build_stages
from fewlabel.networks.devices import fast_precisions, find_engine
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk, cut


def _parts(model: Model) -> nn.ModuleDict:
    return nn.ModuleDict({"trunk": model.trunk, "network": model.network})


def save_model(model: Model, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in _parts(model).state_dict().items()}
    with replacing(folder / WEIGHTS) as temporary:
        save_file(tensors, temporary)
    write_text(folder / CARD, model.card.model_dump_json(indent=2) + "\n")


def load_model(path: Path, device: str = "auto", own: nn.Module | None = None) -> Model:
    """A model that was scored in bfloat16 or int8 runs in it again where the hardware has it, and else in float32."""
    folder = model_folder(path)
    card = read_card(folder)
    fast = fast_precisions(find_engine(device).device)
    engine = find_engine(device, card.precision if card.precision in fast else "float32")
    frozen, tail = cut(build_stages(card.architecture, own=own), card.tune, card.inner_layers)
    model = Model(card, Trunk(card.architecture, frozen, engine), Network(tail, card.width, len(card.classes), engine))
    try:
        _parts(model).load_state_dict(load_file(folder / WEIGHTS))
    except (SafetensorError, OSError) as error:
        raise FewlabelError(f"{folder / WEIGHTS} is damaged or missing: {error}") from error
    except RuntimeError as error:
        raise FewlabelError(f"The weights in {folder} do not fit the network: {str(error)[:300]}") from error
    return model
