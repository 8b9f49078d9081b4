import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from fewlabel.augment.ctaugment import BINS, OPERATIONS, ROWS, CTAugment, initial_scores, updated_scores


def draw(count):
    return np.random.default_rng(0).random((count, CTAugment.draws), dtype=np.float32)


def in_pillow(image, v):
    def affine(*matrix):
        return image.transform(image.size, Image.Transform.AFFINE, matrix)

    signed, trim, side, square = 2 * v - 1, round(8 * v), 1 + int(0.499 * v * 32), image.copy()
    square.paste(Image.new("RGB", (side, side), (127, 127, 127)), (16 - side // 2, 16 - side // 2))
    return {
        "identity": image,
        "autocontrast": Image.blend(image, ImageOps.autocontrast(image), v),
        "equalize": Image.blend(image, ImageOps.equalize(image), v),
        "invert": Image.blend(image, ImageOps.invert(image), v),
        "blur": Image.blend(image, image.filter(ImageFilter.BLUR), v),
        "smooth": Image.blend(image, image.filter(ImageFilter.SMOOTH), v),
        "brightness": ImageEnhance.Brightness(image).enhance(0.1 + 1.9 * v),
        "colour": ImageEnhance.Color(image).enhance(0.1 + 1.9 * v),
        "contrast": ImageEnhance.Contrast(image).enhance(0.1 + 1.9 * v),
        "sharpness": ImageEnhance.Sharpness(image).enhance(0.1 + 1.9 * v),
        "rotate": image.rotate(45 * signed),
        "shear x": affine(1, 0.3 * signed, 0, 0, 1, 0),
        "shear y": affine(1, 0, 0, 0.3 * signed, 1, 0),
        "translate x": affine(1, 0, 9.6 * signed, 0, 1, 0),
        "translate y": affine(1, 0, 0, 0, 1, 9.6 * signed),
        "posterize": ImageOps.posterize(image, 1 + int(8 * v)),
        "solarize": ImageOps.solarize(image, int(256 * v)),
        "cutout": square,
        "rescale": image.crop((trim, trim, 32 - trim, 32 - trim)).resize(image.size, Image.Resampling.BICUBIC),
    }


@pytest.mark.parametrize("level", [0.02, 0.37, 0.98])
def test_the_nineteen_operations_equal_pillow(level):
    pixels = np.random.default_rng(0).integers(30, 200, (32, 32, 3), dtype=np.uint8)
    images = torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous()
    expected = in_pillow(Image.fromarray(pixels), level)
    assert list(expected) == list(OPERATIONS)
    for name, operation in OPERATIONS.items():
        got = operation(images, np.array([[level, 0.2, 0.5, 0.5]]))[0].permute(1, 2, 0).numpy()
        assert np.abs(got.astype(int) - np.array(expected[name])).max() <= 1, name


def test_a_probe_draws_every_bin_alike():
    rows, bins, levels = CTAugment.probe(True).choices(draw(20000))
    assert (bins == np.floor(levels[..., :2] * BINS[rows])).all()
    assert np.histogram(levels[..., 0], 10, (0, 1))[0] == pytest.approx(4000, rel=0.06)
    assert np.bincount(rows[..., 0].ravel()) == pytest.approx(np.full(19, 40000 / 19), rel=0.08)


def test_the_policy_draws_only_bins_near_the_best_in_proportion():
    scores, row = initial_scores(), ROWS.index("rotate")
    scores[row] = 0.1
    scores[row, [3, 8, 12]] = 0.49, 0.41, 0.38
    rows, bins, _ = CTAugment.from_scores(True, scores).choices(draw(40000))
    drawn = bins[rows == row]
    assert set(drawn) == {3, 8}
    assert (drawn == 3).mean() == pytest.approx(0.5 / 0.92, abs=0.025)


def test_scores_move_one_image_after_another():
    probe, uniforms, matches = CTAugment.probe(True), draw(300), np.linspace(0, 1, 300)
    expected = initial_scores()
    rows, _, levels = probe.choices(uniforms)
    for image in range(300):
        for row, level in zip(rows[image, :, 0], levels[image], strict=True):
            used = {"identity": [], "rescale": [(row, level[0]), (-1, level[1])]}.get(ROWS[row], [(row, level[0])])
            for place, v in used:
                bin_ = int(v * BINS[place])
                expected[place, bin_] = 0.99 * expected[place, bin_] + 0.01 * matches[image]
    np.testing.assert_allclose(updated_scores(initial_scores(), probe, uniforms, matches), expected, rtol=1e-6)
