import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from fewlabel import FewlabelError
from fewlabel.networks import stages
from fewlabel.networks.architecture import Architecture
from fewlabel.networks.backbones import build_stages, describe, pretrained_weights
from fewlabel.networks.devices import find_engine
from fewlabel.networks.stages import stages_of
from fewlabel.networks.text_prior import names_say_something
from fewlabel.networks.trunk import Trunk, as_batch
from fewlabel.networks.tuning import find_tuning


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("test_vit", {"img_size": 32, "act_layer": "quick_gelu"}),
        ("test_vit", {"img_size": 32, "init_values": 0.5, "reg_tokens": 2}),
        ("test_vit2", {"img_size": 32}),
        ("test_resnet", {}),
        ("test_convnext", {}),
        ("test_efficientnet", {}),
    ],
)
def test_a_cut_model_computes_what_the_whole_one_does(name, arguments):
    model = timm.create_model(name, num_classes=0, **arguments).eval()
    images = torch.randn(3, 3, 32, 32)
    expected = model(images)
    trunk, tail = find_tuning("last:1").cut(stages_of(model, 32))
    assert torch.allclose(tail(trunk(images)), expected, atol=1e-5)
    assert list(trunk.parameters())
    assert list(tail.parameters())


@pytest.mark.parametrize(("name", "millions"), [("wrn-28-2", 1.47), ("wrn-28-8", 23.35), ("lenet5", 0.06)])
def test_published_networks_have_their_published_size(name, millions):
    network = nn.Sequential(*build_stages(describe(name, 32, 32)))
    assert sum(p.numel() for p in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.01)
    assert network(torch.zeros(2, 3, 32, 32)).ndim == 2


def test_a_folder_of_timm_weights_is_a_backbone(tmp_path):
    model = timm.create_model("test_resnet").eval()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_resnet"}))
    built = build_stages(describe(str(tmp_path), 32, 32), pretrained_weights(str(tmp_path)))
    images = torch.randn(2, 3, 32, 32)
    model.reset_classifier(0)
    assert torch.allclose(nn.Sequential(*built)(images), model(images), atol=1e-5)


def test_weights_that_leave_a_layer_out_are_refused(tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    del state["layer2.0.conv1.weight"]
    save_file(state, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_resnet"}))
    with pytest.raises(FewlabelError, match=r"layer2\.0\.conv1\.weight"):
        build_stages(describe(str(tmp_path), 32, 32), pretrained_weights(str(tmp_path)))


def test_small_images_are_stretched_as_pillow_does_unless_a_saved_model_says_otherwise():
    pixels = np.random.default_rng(0).integers(64, 192, (8, 8, 3), np.uint8)
    expected = torch.from_numpy(np.array(Image.fromarray(pixels).resize((32, 32), Image.Resampling.BICUBIC)))
    described, engine = describe("test_resnet", 32, 8), find_engine("cpu", "float32")
    for architecture, alike in (described, True), (Architecture(**described.model_dump(exclude={"stretch"})), False):
        trunk = Trunk(architecture, None, engine)
        stretched = trunk(as_batch(pixels[None], engine.device))[0] * trunk.std + trunk.mean
        assert bool((stretched.permute(1, 2, 0) - expected).abs().max() < 1.5) == alike


def test_a_run_folder_does_not_hide_the_backbone_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "resnet18", "weights":
        (tmp_path / name).mkdir()
    assert describe("resnet18", None, 48).name == "resnet18"
    with pytest.raises(FewlabelError, match="no folder of timm weights"):
        describe("weights", None, 48)


@pytest.mark.parametrize(("name", "size"), [("eca_botnext26ts_256", 256), ("vit_tiny_patch16_384", 224)])
def test_a_large_input_shrinks_only_if_the_weights_can_follow(name, size):
    assert describe(name, None, 48).size == size


def test_a_size_that_the_weights_cannot_take_is_refused(tmp_path):
    save_file(timm.create_model("eca_botnext26ts_256").state_dict(), file := tmp_path / "model.safetensors")
    with pytest.raises(FewlabelError, match=r"224 px.*--size"):
        build_stages(describe("eca_botnext26ts_256", 224, 48), file)


def test_a_transformer_is_still_cut_after_timm_changes_its_private_parts(monkeypatch):
    model, images = timm.create_model("test_vit", num_classes=0, img_size=32).eval(), torch.randn(3, 3, 32, 32)
    names = list(nn.Sequential(*stages_of(model, 32)).state_dict())
    model.gain, model.new_dropout, kind = 2.0, nn.Dropout(), type(model)
    monkeypatch.setattr(kind, "_embed", kind._pos_embed, raising=False)
    monkeypatch.setattr(kind, "_pos_embed", lambda self, x: self.new_dropout(self._embed(x * self.gain)))
    monkeypatch.setattr(stages._ClassTokenBlock, "_for_one_query", lambda self, x: self.block.renamed(x))
    divided = nn.Sequential(*stages_of(model.eval(), 32))
    assert list(divided.state_dict()) == names
    assert torch.allclose(divided(images), model(images), atol=1e-5)


def test_a_model_that_cannot_be_divided_stays_whole(monkeypatch):
    model = timm.create_model("test_vit", num_classes=0, img_size=32)
    monkeypatch.setattr(stages, "_TransformerStem", lambda model: model.renamed)
    assert stages_of(model, 32) == [model]


def test_a_misspelt_backbone_is_answered_with_close_names():
    with pytest.raises(FewlabelError, match="Close names: resnet18"):
        describe("resnt18", None, 48)


@pytest.mark.parametrize(
    "architecture",
    [{"name": "hf-hub:someone/model"}, {"name": "test_resnet", "arguments": {"checkpoint_path": "weights.pt"}}],
)
def test_a_saved_architecture_cannot_point_at_other_files(architecture):
    with pytest.raises(FewlabelError, match="not an architecture"):
        build_stages(Architecture(size=32, **architecture))


def test_more_blocks_than_there_are_is_refused():
    with pytest.raises(FewlabelError, match="12 blocks"):
        find_tuning("last:13").cut(build_stages(describe("wrn-28-2", 32, 32)))


def test_an_absent_device_is_refused():
    with pytest.raises(FewlabelError, match="no device 'cuda:99'"):
        find_engine("cuda:99")


@pytest.mark.parametrize(
    "names", [["happy", "sad"], ["cat", "dog"], ["maple_tree", "oak_tree"], ["ox", "yak"], ["shirt", "t-shirt"]]
)
def test_words_say_something(names):
    assert names_say_something(names)


@pytest.mark.parametrize(
    "names", [["1", "2"], ["cls_a", "cls_b"], ["Class 1", "Class 2"], ["n01443537", "n01629819"], ["run1", "run2"]]
)
def test_codes_say_nothing(names):
    assert not names_say_something(names)
