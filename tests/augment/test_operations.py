"""Every operation against Pillow, with a different strength for each image of a batch."""

import numpy as np
import pytest
import torch
from blending import truncated
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from fewlabel.augment import colour, geometry

COUNT = 12


@pytest.fixture(params=[(8, 8), (48, 48), (37, 50)], ids=str)
def pictures(request):
    """Noise of many ranges, with one flat image and one of two values."""
    rng = np.random.default_rng(0)
    low = rng.integers(0, 100, (COUNT, 1, 1, 3))
    pixels = rng.integers(low, low + rng.integers(20, 157, low.shape), (COUNT, *request.param, 3)).astype(np.uint8)
    pixels[0] = 77
    pixels[1] = 255 * (pixels[1] % 2)
    return pixels


def largest_gap(pictures, ours, pillow, *values):
    got = ours(torch.from_numpy(pictures).permute(0, 3, 1, 2).contiguous(), *values)
    assert got.dtype == torch.uint8
    expected = np.stack([pillow(Image.fromarray(pixels), *row) for pixels, *row in zip(pictures, *values, strict=True)])
    return np.abs(got.permute(0, 2, 3, 1).numpy().astype(int) - expected).max()


def affine(matrix):
    return lambda image, value: image.transform(image.size, Image.Transform.AFFINE, matrix(value, *image.size))


@pytest.mark.parametrize(
    ("ours", "kind"),
    [
        (colour.brightness, ImageEnhance.Brightness),
        (colour.saturation, ImageEnhance.Color),
        (colour.contrast, ImageEnhance.Contrast),
        (colour.sharpness, ImageEnhance.Sharpness),
    ],
)
def test_blends_equal_pillow_up_to_rounding(pictures, ours, kind):
    def enhanced(image, factor):
        return kind(image).enhance(factor)

    factors = np.linspace(0.05, 2, COUNT)
    assert largest_gap(pictures, ours, lambda image, factor: truncated(kind, image, factor), factors) == 0
    assert largest_gap(pictures, ours, enhanced, factors) <= 1


@pytest.mark.parametrize(
    ("ours", "pillow", "low", "high"),
    [
        (colour.posterize, lambda image, bits: ImageOps.posterize(image, int(bits)), 1, 8.9),
        (colour.solarize, ImageOps.solarize, 0, 256),
        (geometry.rotate, Image.Image.rotate, -45, 45),
        (geometry.shear_x, affine(lambda v, w, h: (1, v, 0, 0, 1, 0)), -0.3, 0.3),
        (geometry.shear_y, affine(lambda v, w, h: (1, 0, 0, v, 1, 0)), -0.3, 0.3),
        (geometry.translate_x, affine(lambda v, w, h: (1, 0, v * w, 0, 1, 0)), -0.3, 0.3),
        (geometry.translate_y, affine(lambda v, w, h: (1, 0, 0, 0, 1, v * h)), -0.3, 0.3),
    ],
)
def test_operations_with_a_strength_equal_pillow(pictures, ours, pillow, low, high):
    assert largest_gap(pictures, ours, pillow, np.linspace(low, high, COUNT)) == 0


@pytest.mark.parametrize(
    ("ours", "pillow", "allowed"),
    [
        (colour.autocontrast, ImageOps.autocontrast, 1),  # Pillow's floats can fall just short of a whole number
        (colour.equalize, ImageOps.equalize, 0),
        (colour.smooth, lambda image: image.filter(ImageFilter.SMOOTH), 0),
        (colour.blur, lambda image: image.filter(ImageFilter.BLUR), 0),
        (lambda images: colour.grey(images).byte(), lambda image: image.convert("L").convert("RGB"), 0),
    ],
)
def test_operations_without_a_strength_equal_pillow(pictures, ours, pillow, allowed):
    assert largest_gap(pictures, ours, pillow) <= allowed


def test_hue_is_pillows_up_to_its_eight_bit_colour_wheel(pictures):
    def turned(image, turn):
        hsv = np.array(image.convert("HSV"))
        hsv[..., 0] = (hsv[..., 0].astype(int) + round(turn * 255)) % 255
        return Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")

    assert largest_gap(pictures, colour.hue, turned, np.arange(-24, 24, 4) / 255) <= 7
    assert largest_gap(pictures, colour.hue, lambda image, _: np.roll(image, 1, axis=2), np.full(COUNT, 1 / 3)) == 0


@pytest.mark.parametrize("name", geometry.FILTERS)
def test_enlarging_equals_pillows_crop_and_resize(pictures, name):
    def resized(image, box):
        top, left, height, width = box.tolist()
        return image.crop((left, top, left + width, top + height)).resize(image.size, Image.Resampling[name.upper()])

    rng = np.random.default_rng(1)
    full = np.array(pictures.shape[1:3])
    sizes = rng.integers(1, full + 1, (COUNT, 2))
    if name in ("nearest", "box"):  # avoid new pixels that lie exactly between two old ones
        sizes = (sizes - 1) | 1
    boxes = np.column_stack([rng.integers(0, full - sizes + 1), sizes])
    assert largest_gap(pictures, lambda images, boxes: geometry.enlarge(images, boxes, name), resized, boxes) <= 1


def test_cutout_equals_a_drawn_square(pictures):
    def drawn(image, side, centre):
        top, left = int(centre[0] * image.height) - side // 2, int(centre[1] * image.width) - side // 2
        if side:
            ImageDraw.Draw(image).rectangle((left, top, left + side - 1, top + side - 1), (125, 123, 114))
        return image

    def ours(images, sides, centres):
        return geometry.cutout(images, sides, centres, (125, 123, 114))

    assert largest_gap(pictures, ours, drawn, np.arange(COUNT), np.random.default_rng(2).random((COUNT, 2))) == 0


def test_shifting_equals_a_crop_of_the_reflected_image(pictures):
    def cropped(image, down, right, mirrored):
        padded = np.pad(ImageOps.mirror(image) if mirrored else image, ((4, 4), (4, 4), (0, 0)), "reflect")
        return padded[4 + down :, 4 + right :][: image.height, : image.width]

    down, right = np.random.default_rng(3).integers(-4, 5, (2, COUNT))
    assert largest_gap(pictures, geometry.shift_and_mirror, cropped, down, right, np.arange(COUNT) % 2 == 0) == 0
