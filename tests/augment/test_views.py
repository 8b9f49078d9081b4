"""What every view promises, and the recipes against the same steps taken one image at a time in Pillow."""

import numpy as np
import pytest
import torch
from blending import truncated
from PIL import Image, ImageEnhance, ImageOps

from fewlabel.augment import ctaugment, views
from fewlabel.augment.ctaugment import CTAugment
from fewlabel.augment.views import Contrastive, Jostled, Plain, Strong, Weak


def random_views(mirror):
    full_cutout = CTAugment.from_scores(mirror, ctaugment.initial_scores(), cutout=True)
    strong = [Strong(mirror), Strong(mirror, "levelled"), CTAugment.probe(mirror), full_cutout]
    return [Weak(mirror), Jostled(mirror), Contrastive(mirror), Contrastive(mirror, 0.08), *strong]


ALL = [Plain(), *random_views(True)]


def name(view):
    return type(view).__name__


def noise(count, side):
    pixels = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), dtype=np.uint8)
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def draw(view, count):
    return np.random.default_rng(1).random((count, view.draws), dtype=np.float32)


@pytest.mark.parametrize("view", ALL, ids=name)
@pytest.mark.parametrize(("count", "side"), [(0, 8), (40, 3), (60, 8), (60, 33), (30, 224)])
def test_an_image_does_not_depend_on_its_batch(view, count, side):
    images, uniforms = noise(count, side), draw(view, count)
    result = view(images, uniforms)
    assert (result.shape, result.dtype) == (images.shape, torch.uint8)
    assert result.is_contiguous(memory_format=torch.channels_last)
    for row in range(count):
        alone = images[row : row + 1].contiguous()
        assert torch.equal(view(alone, uniforms[row : row + 1])[0], result[row])
        assert torch.equal(alone[0], images[row])
    assert torch.equal(images, noise(count, side))


@pytest.mark.parametrize("view", random_views(True), ids=name)
def test_copies_of_one_image_get_different_views(view):
    result = view(noise(1, 32).expand(50, -1, -1, -1), draw(view, 50))
    assert len(result.unique(dim=0)) > 35  # a weak view has only 162 outcomes at this size


@pytest.mark.parametrize("view", random_views(True), ids=name)
@pytest.mark.parametrize("value", [0, np.nextafter(np.float32(1), 0)])
def test_the_ends_of_the_uniform_range_work(view, value):
    assert view(noise(2, 8), np.full((2, view.draws), value, np.float32)).shape == (2, 3, 8, 8)


@pytest.mark.parametrize(("on", "off"), list(zip(random_views(True), random_views(False), strict=True)), ids=name)
def test_mirroring_happens_half_the_time_or_never(on, off):
    images, uniforms = noise(300, 16), draw(on, 300)
    unmirrored = off(images, uniforms)
    assert 0.4 < (on(images, uniforms) != unmirrored).flatten(1).any(1).float().mean() < 0.6
    uniforms[:, 0 if isinstance(on, Contrastive) else 2] = 0.9  # the draw that decides
    assert torch.equal(on(images, uniforms), unmirrored)


def test_recipes_tell_all_views_apart():
    every = [Plain(), *random_views(True), *random_views(False)]
    assert len({view.recipe for view in every}) == len(set(every)) == len(every)
    assert Strong(True).recipe == "Strong(mirror=True, recipe_name='continuous') v1"


def test_wrong_arguments_are_refused():
    with pytest.raises(ValueError, match="shape"):
        Weak(True)(noise(2, 8), np.zeros((2, 1)))
    with pytest.raises(ValueError, match="levelled"):
        Strong(True, "other")


def test_weak_shifts_reach_an_eighth_of_the_side():
    dot = torch.zeros(2000, 3, 32, 32, dtype=torch.uint8)
    dot[:, :, 16, 16] = 1
    places = Weak(False)(dot, draw(Weak(False), 2000))[:, 0].nonzero()[:, 1:] - 16
    assert {tuple(place) for place in places.tolist()} == {(y, x) for y in range(-4, 5) for x in range(-4, 5)}


def pillow_operation(image, which, factor, bits, threshold, degrees, slope, shift):
    def affine(*matrix):
        return image.transform(image.size, Image.Transform.AFFINE, matrix)

    enhancers = [ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Sharpness]
    return [
        image,
        ImageOps.autocontrast(image),
        ImageOps.equalize(image),
        *[truncated(enhancer, image, factor) for enhancer in enhancers],
        ImageOps.posterize(image, int(bits)),
        ImageOps.solarize(image, threshold),
        image.rotate(degrees),
        affine(1, slope, 0, 0, 1, 0),
        affine(1, 0, 0, slope, 1, 0),
        affine(1, 0, shift, 0, 1, 0),
        affine(1, 0, 0, 0, 1, shift),
    ][int(which * 14)]


def pillow_weak(image, down, right, mirror):
    padded = np.pad(ImageOps.mirror(image) if mirror < 0.5 else image, ((4, 4), (4, 4), (0, 0)), "reflect")
    return Image.fromarray(padded[int(9 * down) :, int(9 * right) :][:32, :32])


def pillow_cutout(image, side, y, x, fill):
    image = image.copy()
    image.paste(Image.new("RGB", (side, side), fill), (int(32 * x) - side // 2, int(32 * y) - side // 2))
    return image


def pillow_continuous(image, u):
    for which, v in zip(u[5:8], u[8:11], strict=True):
        signed = 2 * v - 1
        image = pillow_operation(
            image, which, 0.05 + 0.9 * v, 4 + 4 * v, 256 * v, 30 * signed, 0.3 * signed, 9.6 * signed
        )
    return pillow_weak(pillow_cutout(image, round(16 * u[11]), *u[3:5], (125, 123, 114)), *u[:3])


def pillow_levelled(image, u):
    image = pillow_weak(image, *u[:3])
    for which, runs, level, sign in u[5:].reshape(4, 2).T:
        m = 1 + int(9 * level)
        signed = -m if sign < 0.5 else m
        if runs < 0.5:
            values = 0.1 + 0.18 * m, 4 - int(0.4 * m), 256 - int(25.6 * m), 3 * signed, 0.03 * signed, signed
            image = pillow_operation(image, which, *values)
    return pillow_cutout(image, 16, *u[3:5], (127, 127, 127))


@pytest.mark.parametrize(("recipe", "pillow"), [("continuous", pillow_continuous), ("levelled", pillow_levelled)])
def test_randaugment_equals_its_steps_in_pillow(recipe, pillow):
    view = Strong(True, recipe)
    images, uniforms = noise(200, 32), draw(view, 200)
    pictures = [Image.fromarray(pixels) for pixels in images.permute(0, 2, 3, 1).numpy()]
    expected = np.stack([pillow(*pair) for pair in zip(pictures, uniforms.astype(float), strict=True)])
    equal = (view(images, uniforms).permute(0, 2, 3, 1).numpy() == expected).all((1, 2, 3))
    assert equal.mean() > 0.95  # autocontrast may differ by one level


def test_contrastive_crops_and_greys_at_the_stated_rates():
    view = Contrastive(True)
    uniforms = draw(view, 2000)
    top, left, height, width = view._boxes(uniforms[:, 11:], 100, 100).T
    assert 0.19 < (height * width).min() / 100**2 < 0.21
    assert 0.73 < (height / width).min() < 0.77
    assert (top + height).max() == (left + width).max() == 100
    flat = torch.tensor([150, 90, 40], dtype=torch.uint8).view(1, 3, 1, 1).expand(2000, 3, 8, 8)
    colours = view(flat, uniforms)[:, :, 0, 0]
    assert (colours[:, 0] == colours[:, 2]).float().mean() == pytest.approx(0.2, abs=0.03)
    assert (colours == flat[:, :, 0, 0]).all(1).float().mean() == pytest.approx(0.2 * 0.8, abs=0.03)


def test_large_batches_are_cut_into_pieces_without_a_trace(monkeypatch):
    view = Strong(True)
    whole = view(noise(20, 8), draw(view, 20))
    monkeypatch.setattr(views, "_PIECE_BYTES", 3 * 3 * 8 * 8)
    assert torch.equal(view(noise(20, 8), draw(view, 20)), whole)
