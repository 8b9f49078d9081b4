"""The choice of device and precision, on imitated cards and with a GPU's precision forced on the CPU."""

from unittest import mock

import numpy as np
import pytest
import torch
from shapes import CLASSES, shapes
from torch import nn

import fewlabel
from fewlabel import FewlabelError
from fewlabel.model.storage import load_model
from fewlabel.networks import devices, int8
from fewlabel.networks.architecture import Architecture
from fewlabel.networks.devices import fast_precisions, find_engine, image_layout
from fewlabel.networks.trunk import Trunk
from fewlabel.recipes.backbone import Backbone
from fewlabel.runs.request import make_request
from fewlabel.runtime import distributed

without_gpu = pytest.mark.skipif(torch.accelerator.is_available(), reason="a real GPU would answer")


@pytest.fixture(autouse=True)
def _undecided():
    for decided in (caches := (devices._best_device, int8.kernels_work)):
        decided.cache_clear()
    yield
    for decided in caches:
        decided.cache_clear()


@pytest.fixture
def listed_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


@without_gpu
def test_a_listed_card_that_runs_no_kernel_is_passed_over_with_the_reason(listed_card, capsys):
    assert [find_engine().device.type for _ in range(2)] == ["cpu", "cpu"]
    assert capsys.readouterr().err.count("Running on the CPU, since torch cannot use the GPU: ") == 1
    assert distributed.gpu_count() == 0
    with pytest.raises(FewlabelError, match="--device cpu, since torch cannot use the device 'cuda:0'"):
        find_engine("cuda:0")


def test_the_trial_passes_on_a_device_that_works():
    assert devices._fault_of("cpu") == ""


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "float32"), ((7, 5), "float16"), ((8, 0), "bfloat16")])
def test_a_working_card_computes_in_its_fastest_precision(listed_card, monkeypatch, capability, precision):
    monkeypatch.setattr(devices, "_run_trial", lambda _: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert find_engine() == devices.Engine(torch.device("cuda"), precision)


def test_apples_gpu_gets_float16_the_plain_layout_and_its_recommended_memory(monkeypatch):
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 5 << 30)
    mps = torch.device("mps")
    assert (fast_precisions(mps)[0], image_layout(mps)) == ("float16", torch.contiguous_format)
    assert devices.memory_of(mps) == 5 << 30


def test_a_containers_limit_bounds_the_memory(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text("3000000\n")
    monkeypatch.setattr(devices, "_CONTAINER_LIMITS", [tmp_path / name for name in ("absent", "none", "limit")])
    assert devices.memory_of(torch.device("cpu")) == 2_000_000


def test_a_network_knows_what_it_keeps_of_each_image():
    own = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 1000), nn.Tanh())
    settings = make_request(
        {"labelled": shapes(2), "backbone": own, "device": "cpu", "dtype": "float32"}
    ).before_planning()
    assert Backbone(settings, Architecture(name="own", size=8)).network(3, 0).row_bytes == 4 * (3 * 8 * 8 + 1000)


@without_gpu
def test_a_build_without_cuda_beside_an_nvidia_driver_is_named(monkeypatch, capsys):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    assert find_engine().device.type == "cpu"
    assert "built without CUDA" in capsys.readouterr().err
    with pytest.raises(FewlabelError, match="built without CUDA"):
        find_engine("cuda")


@pytest.mark.parametrize("product", [mock.Mock(side_effect=AttributeError), lambda _, levels: torch.ones(4, 16)])
def test_int8_is_not_used_if_its_kernels_are_gone_or_wrong(monkeypatch, product):
    monkeypatch.setattr(int8.Int8Linear, "product", product)
    assert "int8" not in fast_precisions(torch.device("cpu"))


def test_a_trunk_computes_again_the_images_that_overflow_float16():
    stages = nn.Sequential(nn.Flatten(), nn.Linear(192, 4, bias=False), nn.Linear(4, 2, bias=False))
    nn.init.constant_(stages[1].weight, 300.0)
    nn.init.constant_(stages[2].weight, 1e-3)
    images = torch.tensor([255, 130], dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 3, 8, 8)
    half, full = (
        Trunk(Architecture(name="own", size=8), stages, find_engine("cpu", precision))(images)
        for precision in ("float16", "float32")
    )
    assert torch.equal(half[0], full[0])
    torch.testing.assert_close(half, full, rtol=1e-2, atol=0)


@pytest.mark.parametrize("tune", ["scratch", "last:1"])
def test_a_model_trained_in_float16_opens_on_any_machine(tmp_path, tune):
    options = {"backbone": "tiny", "size": 16, "steps": 5, "batch_size": 4, "device": "cpu", "baseline": False}
    fewlabel.train(shapes(4), test=shapes(2, seed=1), out=tmp_path / "run", tune=tune, dtype="float16", **options)
    model = load_model(tmp_path / "run", "cpu")
    assert (model.card.precision, model.trunk.engine.precision) == ("float16", "float32")

    def probabilities():
        rows = fewlabel.predict(tmp_path / "run", shapes(2, seed=1)[0], device="cpu")
        return np.array([[row[f"p_{name}"] for name in CLASSES] for row in rows])

    on_cpu = probabilities()
    with mock.patch("fewlabel.model.storage.fast_precisions", return_value=["float16"]):
        assert load_model(tmp_path / "run", "cpu").network.engine.precision == "float16"
        assert probabilities() == pytest.approx(on_cpu, abs=0.02)
