import json

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from shapes import QUICK, write_shapes
from torch import nn

import fewlabel
from fewlabel.networks import devices, int8
from fewlabel.networks.architecture import Architecture
from fewlabel.networks.backbones import build_stages, describe
from fewlabel.networks.devices import fast_precisions, find_engine
from fewlabel.networks.trunk import Trunk
from fewlabel.networks.tuning import find_tuning

pytestmark = pytest.mark.skipif("int8" not in fast_precisions(torch.device("cpu")), reason="needs AVX2")

ARGUMENTS = {"embed_dim": 256, "depth": 2, "num_heads": 4, "mlp_ratio": 2, "init_values": None}
WIDE = Architecture(name="test_vit", size=32, arguments=ARGUMENTS | {"img_size": 32})


def trunk(precision, tune="head", architecture=WIDE):
    return Trunk(architecture, find_tuning(tune).cut(build_stages(architecture))[0], find_engine("cpu", precision))


def pictures(count):
    return torch.randint(0, 256, (count, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def error(got, expected):
    return float((got.float() - expected.float()).norm() / expected.float().norm())


@pytest.mark.parametrize("tune", ["head", "last:1"])
def test_int8_is_near_float32_and_exactly_the_same_in_any_company(tune):
    rounded, images = trunk("int8", tune), pictures(9)
    output = rounded(images)
    assert 1e-3 < error(output, trunk("float32", tune)(images)) < 0.03
    assert torch.equal(rounded(images[4:5]), output[4:5])
    assert torch.equal(trunk("int8", tune)(images.flip(0)), output.flip(0))
    assert rounded.fingerprint != trunk("float32", tune).fingerprint


@torch.no_grad()
def test_the_largest_inputs_and_weights_do_not_overflow():
    layer, x = nn.Linear(256, 256, bias=False), torch.ones(2, 256)
    layer.weight.fill_(1)[::2] = -1
    assert error(int8.Int8Linear(layer, x)(x), layer(x)) < 0.01


@torch.no_grad()
def test_a_loud_channel_does_not_drown_the_others_and_a_silent_token_gives_the_bias():
    torch.manual_seed(0)
    layer, x = nn.Linear(256, 256), torch.randn(64, 256)
    x[:, 3] *= 300
    layer.weight[:, 3] /= 300
    rounded = int8.Int8Linear(layer, x[:32])
    assert error(rounded(x[32:]), layer(x[32:])) < 0.03
    assert torch.equal(rounded(torch.zeros(1, 256))[0], layer.bias)


def test_a_network_that_rounding_would_drown_stays_in_float32(monkeypatch):
    monkeypatch.setattr(int8, "_MOST_NOISE", 1e-9)
    assert torch.equal(trunk("int8")(pictures(2)), trunk("float32")(pictures(2)))


def test_a_trunk_without_wide_transformer_blocks_is_in_float32():
    assert trunk("int8", architecture=describe("tiny", 32, 32)).engine.precision == "float32"
    assert trunk("int8", "all").engine.precision == "float32"


@pytest.mark.parametrize("stretch", [None, "pillow"])
def test_small_images_are_stretched_as_in_float32(stretch):
    architecture, small = WIDE.model_copy(update={"stretch": stretch}), pictures(2)[..., :12, :12]
    got, expected = (trunk(precision, "head", architecture).normalised(small) for precision in ("int8", "float32"))
    assert torch.allclose(got, expected, atol=1e-4)


def test_int8_is_refused_where_it_cannot_run(monkeypatch):
    monkeypatch.setattr(devices, "fast_precisions", lambda _: ["float32"])
    with pytest.raises(fewlabel.FewlabelError, match="AVX2"):
        find_engine("cpu", "int8")


@torch.no_grad()
def test_a_tail_behind_an_int8_trunk_predicts_in_int8():
    frozen, tail = find_tuning("last:1").cut(build_stages(WIDE))
    rounded = Trunk(WIDE, frozen, find_engine("cpu", "int8"))
    tokens = rounded(pictures(4)).float()
    assert 1e-3 < error(rounded.for_inference(tail)(tokens), tail(tokens)) < 0.03
    assert trunk("float32", "last:1").for_inference(tail) is tail


def test_a_run_in_int8_saves_float_weights_and_predicts_as_it_scored(tmp_path):
    (backbone := tmp_path / "backbone").mkdir()
    save_file(timm.create_model("test_vit", **ARGUMENTS, img_size=32).state_dict(), backbone / "model.safetensors")
    config = {"architecture": "test_vit", "model_args": ARGUMENTS, "pretrained_cfg": {"input_size": [3, 32, 32]}}
    (backbone / "config.json").write_text(json.dumps(config))
    train, test, run = write_shapes(tmp_path / "train", 6), write_shapes(tmp_path / "test", 4, seed=1), tmp_path / "run"
    options = QUICK | {"backbone": str(backbone), "size": 32, "side": 16, "tune": "last:1", "steps": 4, "dtype": "int8"}
    fewlabel.train(train, test=test, out=run, **options)

    assert json.loads((run / "model" / "model.json").read_text())["precision"] == "int8"
    assert {tensor.dtype for tensor in load_file(run / "model" / "model.safetensors").values()} <= {
        torch.float32,
        torch.float16,
    }
    rows = fewlabel.predict(run, test)
    assert fewlabel.predict(run, rows[5]["path"]) == [rows[5]]
    scored = json.loads((run / "result.json").read_text())["test"]
    assert fewlabel.evaluate(run, test)["ece"] == scored["ece"]

    pytest.importorskip("onnxscript")
    fewlabel.export(run, out=tmp_path / "model.onnx")
    exported = fewlabel.predict(tmp_path / "model.onnx", test)
    assert np.allclose([row["confidence"] for row in exported], [row["confidence"] for row in rows], atol=0.05)
