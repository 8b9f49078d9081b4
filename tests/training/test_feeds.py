import numpy as np
import pytest
import torch
from methods import toys

from fewlabel.augment.views import Plain, Strong, Turned, Weak
from fewlabel.training import feeds
from fewlabel.training.loop import Trainer


@pytest.mark.parametrize("tune", toys.INPUTS)
@pytest.mark.parametrize("draws", [1, 2, 3])
def test_two_requests_for_a_view_get_different_draws(tune, draws):
    step = Trainer(*toys.parts("fixmatch", tune, pool_views=draws)).prepare(0)
    first, second = (step.unlabelled(Strong(True)).inputs for _ in range(2))
    assert (first != second).flatten(1).any(1).all()


def test_every_cached_draw_is_used():
    trainer = Trainer(*toys.parts("fixmatch", "head", pool=1, pool_views=3))
    assert len(trainer.prepare(0).unlabelled(Strong(True)).inputs.unique(dim=0)) == 3


@pytest.mark.parametrize("tune", ["head", "last:1"])
def test_views_too_large_for_memory_are_read_from_the_cache_alike(tune, monkeypatch):
    resident = toys.unseen_logits(toys.trained("fixmatch", tune))
    monkeypatch.setattr(feeds, "_RESIDENT_BYTES", 0)
    assert torch.equal(toys.unseen_logits(toys.trained("fixmatch", tune)), resident)


def test_a_cached_view_is_what_the_trunk_gives_for_fresh_pixels():
    cached = toys.parts("fixmatch", "last:1")[2]
    fresh, rows, uniforms = feeds.PixelFeed(cached.cache.trunk, cached.images), np.array([5, 0, 5]), np.zeros((3, 1))
    upright, turned = (cached.output("pool", rows, view, uniforms, 0) for view in (Plain(), Turned(Plain(), 1)))
    assert torch.equal(upright, fresh.output("pool", rows, Plain(), uniforms, 0))
    assert torch.equal(turned, fresh.output("pool", rows, Turned(Plain(), 1), uniforms, 0))
    assert not torch.equal(upright, turned)


def test_the_first_weak_draw_is_the_plain_image_and_a_turn_has_one_draw():
    cache = toys.parts("fixmatch", "head")[2].cache
    assert [draw.view for draw in feeds.cached_draws(cache, Weak(True), 2)] == [Plain(), Weak(True)]
    assert len(feeds.cached_draws(cache, Turned(Weak(True), 2), 4)) == 1
