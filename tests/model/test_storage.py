import json

import pytest
import torch

from fewlabel import FewlabelError
from fewlabel.model.card import CARD, WEIGHTS, Card
from fewlabel.model.classifier import Model
from fewlabel.model.storage import load_model, save_model
from fewlabel.networks.backbones import build_stages, describe
from fewlabel.networks.devices import find_engine
from fewlabel.networks.network import Network
from fewlabel.networks.trunk import Trunk
from fewlabel.networks.tuning import find_tuning

PIXELS = torch.randint(0, 256, (2, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def saved(folder, name="test_vit", tune="head", inner_layers=0):
    architecture, engine = describe(name, 32, 32), find_engine("cpu", "float32")
    frozen, tail = find_tuning(tune).cut(build_stages(architecture), inner_layers)
    trunk = Trunk(architecture, frozen, engine)
    width = (tail or torch.nn.Identity()).eval()(trunk.blank_output()).shape[1]
    described = {"architecture": architecture, "tune": tune, "inner_layers": inner_layers, "width": width}
    model = Model(
        Card(classes=["a", "b"], side=32, precision="float32", **described), trunk, Network(tail, width, 2, engine)
    )
    save_model(model, folder)
    return model


@pytest.mark.parametrize(
    ("name", "tune", "inner_layers"),
    [
        ("test_vit", "head", 0),
        ("test_vit", "head", 1),
        ("test_convnext", "last:1", 0),
        ("test_resnet", "all", 0),
        ("mobilenetv3_small_050", "all", 0),
        ("deit_tiny_distilled_patch16_224", "head", 0),  # which cannot be cut into stages
    ],
)
def test_a_loaded_model_computes_what_the_saved_one_did(tmp_path, name, tune, inner_layers):
    models = saved(tmp_path, name, tune, inner_layers), load_model(tmp_path, "cpu")
    assert torch.equal(*(model.network.eval()(model.network.prepare(model.trunk(PIXELS))) for model in models))
    assert models[0].trunk.fingerprint == models[1].trunk.fingerprint


def test_whoever_may_read_the_card_may_read_the_weights(tmp_path):
    saved(tmp_path)
    assert (tmp_path / WEIGHTS).stat().st_mode == (tmp_path / CARD).stat().st_mode


@pytest.mark.parametrize(
    "change", [{"tune": "x"}, {"width": -1}, {"architecture": {"name": "test_vit", "size": 32, "arguments": {"x": 1}}}]
)
def test_a_card_that_describes_no_network_is_refused(tmp_path, change):
    saved(tmp_path)
    (tmp_path / CARD).write_text(json.dumps(json.loads((tmp_path / CARD).read_text()) | change))
    with pytest.raises(FewlabelError, match="describes no network"):
        load_model(tmp_path)
