import numpy as np
import pytest
import torch
from shapes import shapes

from fewlabel.augment.views import Plain, Weak
from fewlabel.data.listing import Sources, list_sources
from fewlabel.data.settings import DataSettings
from fewlabel.networks.backbones import build_stages, describe
from fewlabel.networks.devices import find_engine
from fewlabel.networks.feature_cache import FeatureCache, trunk_outputs
from fewlabel.networks.trunk import Trunk
from fewlabel.networks.tuning import find_tuning


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    return list_sources(Sources([shapes(8)]), DataSettings(), 0).load(16).labelled


def make_trunk(tune="head", size=16, seed=0, precision="float32"):
    architecture = describe("tiny", size, 16)
    return Trunk(
        architecture, find_tuning(tune).cut(build_stages(architecture, seed=seed))[0], find_engine("cpu", precision)
    )


def outputs(trunk, cache, images, view=None, number=0):
    return torch.cat(list(trunk_outputs(trunk, cache, images, 7, view, number)))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("view", [Plain(), Weak(True)])
def test_an_output_is_the_same_cached_or_not_and_in_any_company(images, view, precision):
    trunk = make_trunk("last:1", precision=precision)
    cache = FeatureCache(trunk)
    cache.view(view, 1).fill(images[5:9])
    expected = outputs(trunk, None, images, view, 1)
    assert torch.equal(outputs(trunk, cache, images, view, 1), expected)
    assert torch.equal(outputs(trunk, None, images[[11]], view, 1), expected[[11]])


def test_it_fills_only_what_is_asked_for_and_is_found_again(images):
    FeatureCache(make_trunk()).view().fill(images[:10])
    again = FeatureCache(make_trunk())
    assert again.view().missing(images).tolist() == list(range(10, len(images)))
    assert len(again.view(Weak(True), 1).missing(images)) == len(images)


def test_numbered_draws_differ(images):
    trunk = make_trunk()
    assert not torch.equal(outputs(trunk, None, images, Weak(True), 1), outputs(trunk, None, images, Weak(True), 2))


def test_whatever_changes_the_output_changes_the_key():
    changes = [{}, {"tune": "last:1"}, {"size": 24}, {"seed": 1}, {"precision": "bfloat16"}]
    assert len({make_trunk(**change).fingerprint for change in changes}) == len(changes)


def test_a_truncated_shard_is_computed_again(images, tmp_path):
    trunk = make_trunk()
    expected = outputs(trunk, FeatureCache(trunk), images).numpy()
    (shard,) = tmp_path.rglob("*.outputs.npy")
    shard.write_bytes(shard.read_bytes()[:300])
    assert np.array_equal(outputs(trunk, FeatureCache(trunk), images), expected)
