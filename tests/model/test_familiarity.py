"""A model flags images that are unlike its training images, and keeps none of those."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from shapes import QUICK, shapes

import fewlabel
from fewlabel.model import familiarising
from fewlabel.model.familiarising import familiarised, familiarised_by_features
from fewlabel.model.familiarity import Subspace
from fewlabel.model.outputs import as_images, made_up_images
from fewlabel.model.predictions import UNFAMILIAR
from fewlabel.model.storage import load_model, save_model
from fewlabel.networks.feature_cache import FeatureCache
from fewlabel.networks.trunk import as_batch

FOREIGN = made_up_images(100, 16)
BLANK = np.array([0, 120, 255], np.uint8)[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
NONE = FOREIGN[:0]


def own(count, seed, labelled=False):
    images = as_images(shapes(count, seed)[0])
    return images.with_labels(np.arange(len(images)) % 3, "given") if labelled else images


def trained(folder, **settings):
    fewlabel.train(shapes(8), out=folder, **QUICK | {"held_folds": 0, "baseline": False, "side": 16} | settings)
    model = load_model(folder)
    return replace(model, familiarity=None)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("familiar") / "run", tune="head")


def flagged(model, images):
    return model.outputs(images).unfamiliar.mean()


@pytest.mark.parametrize(("labelled", "pool"), [(24, 0), (0, 130), (24, 100)])
def test_foreign_and_blank_images_are_flagged_and_few_others(model, labelled, pool):
    model = familiarised(model, own(labelled, 1, True) if labelled else NONE, own(pool, 2) if pool else NONE)
    assert flagged(model, FOREIGN) > 0.9
    assert flagged(model, as_images(BLANK)) == 1
    assert flagged(model, own(300, 3)) < 0.03


def test_foreign_images_in_the_pool_do_not_become_familiar(model):
    pool = as_images(np.concatenate([shapes(80, 2)[0], made_up_images(180, 16).pixels()[100:]]))
    model = familiarised(model, own(24, 1, True), pool)
    assert flagged(model, FOREIGN) > 0.9
    assert flagged(model, own(300, 3)) < 0.03


def test_a_pool_that_has_not_been_read_is_not_read_for_this(model):
    cached, pool = model.with_cache(FeatureCache(model.trunk)), own(50, 77)
    familiarised(cached, own(10, 1, True), pool)
    assert not cached.cache.view().holds(pool.hashes).any()


def test_features_alone_are_enough(model):
    bars, others = shapes(150, 1)[0][::3], shapes(300, 3)[0]
    outputs = model.trunk(as_batch(bars, model.trunk.engine.device)).cpu().numpy()
    model = familiarised_by_features(model, outputs, np.arange(150) < 40, grey=False)
    assert flagged(model, as_images(others[2::3])) > 0.8 > 0.04 > flagged(model, as_images(others[::3]))


@pytest.mark.parametrize("labelled", [0, 70])
@pytest.mark.parametrize("strays", [3, 120])
def test_features_of_another_kind_are_told_apart(labelled, strays):
    """As a pretrained backbone gives them: each kind of image varies along directions of its own."""
    rng = np.random.default_rng(0)
    kinds = rng.normal(size=(2, 12, 150))

    def draw(kind, count):
        return torch.tensor((rng.normal(size=(count, 12)) + 1) @ kinds[kind] + rng.normal(size=(count, 150))).float()

    features = torch.cat([draw(0, 700), draw(1, strays)])
    rows = np.arange(len(features))
    subspace, limits = familiarising._subspace(features, rows < labelled, rows)
    own_share, foreign_share = ((subspace(None, draw(kind, 2000)) > torch.tensor(limits)).any(1) for kind in (0, 1))
    assert own_share.float().mean() < 0.02
    # With no labels to say otherwise, a large part of the pool is simply what the model was trained on.
    assert (foreign_share.float().mean() > 0.95) == bool(labelled or strays == 3)


def test_a_handful_of_images_is_not_described_at_all(model):
    model = familiarised(model, own(1, 1, True), NONE)
    assert max(tensor.numel() for tensor in model.familiarity.state_dict().values()) == 1
    assert (flagged(model, as_images(BLANK)), flagged(model, own(10, 3))) == (1, 0)


def test_no_direction_is_one_image():
    features = torch.randn(60, 200, generator=torch.Generator().manual_seed(0))
    features[7] *= 6
    subspace = Subspace.of(features, 20)
    standard = torch.nn.functional.normalize((features - subspace.centre) * subspace.scale)
    assert subspace.directions.any()
    assert (standard @ subspace.directions).abs().max() < 0.7


def test_blank_images_are_familiar_where_they_are_a_class(model):
    flat = np.arange(100, 140, dtype=np.uint8)[:, None, None, None] * np.ones((16, 16, 3), np.uint8)
    model = familiarised(model, NONE, as_images(np.concatenate([shapes(40, 1)[0], flat])))
    assert flagged(model, as_images(BLANK[1:2])) == 0


@pytest.mark.parametrize("tune", ["head", "last:1", "scratch"])
def test_a_saved_and_an_exported_model_flag_alike_and_keep_their_guess(model, tmp_path, monkeypatch, tune):
    pytest.importorskip("onnxscript")
    monkeypatch.setattr(familiarising, "_GATE_STEPS", range(1, 100))
    model = model if tune == "head" else trained(tmp_path / "run", tune=tune, steps=40)
    save_model(familiarised(model, own(24, 1, True), own(200, 2), gate_steps=100), tmp_path / "model")
    assert load_model(tmp_path / "model").card.flags == ("gate" if tune == "scratch" else "subspace")
    fewlabel.export(tmp_path / "model", out=tmp_path / "model.onnx")
    images = np.concatenate([BLANK, FOREIGN.pixels(), shapes(100, 3)[0]])
    saved, exported = (fewlabel.predict(tmp_path / name, images) for name in ("model", "model.onnx"))
    flags = np.array([row["problem"] == UNFAMILIAR for row in saved])
    assert flags[:3].all()
    assert flags[3:103].mean() > 0.8 > 0.05 > flags[103:].mean()
    assert [row["problem"] for row in saved] == [row["problem"] for row in exported]
    assert all(row["label"] and row["confidence"] for row in exported)


def test_a_model_of_grey_images_sees_colour_as_grey(model, tmp_path):
    pytest.importorskip("onnxscript")
    colour = shapes(4, 3)[0]
    grey = np.array([np.asarray(Image.fromarray(image).convert("L").convert("RGB")) for image in colour])
    model = familiarised(model, NONE, as_images(grey))
    assert model.card.grey
    assert not familiarised(model, NONE, as_images(np.concatenate([grey, colour[:1]]))).card.grey
    save_model(model, tmp_path / "model")
    fewlabel.export(tmp_path / "model", out=tmp_path / "model.onnx")
    expected = replace(model, card=model.card.model_copy(update={"grey": False})).embeddings(as_images(grey))
    mixed = np.concatenate([grey[:3], colour[3:]])
    assert model.with_cache(FeatureCache(model.trunk)).embeddings(as_images(mixed)) == pytest.approx(expected, abs=0.1)
    assert fewlabel.load(tmp_path / "model.onnx").embed(mixed) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("name", ["format-1/run", "format-1-defaults/student.onnx"])
def test_an_older_model_flags_nothing(name):
    pytest.importorskip("onnxruntime")
    rows = fewlabel.predict(Path(__file__).parents[1] / "fixtures" / name, np.concatenate([BLANK, FOREIGN.pixels()]))
    assert {row["problem"] for row in rows} == {None}
