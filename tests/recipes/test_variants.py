"""The variants of one picture stay on one side of every fold and split."""

import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage
from shapes import QUICK

import fewlabel
from fewlabel.analysis.neighbours import nearest
from fewlabel.data.checks.alignment import unit
from fewlabel.data.checks.variants import find_variants
from fewlabel.data.images import Images
from fewlabel.errors import FewlabelError
from fewlabel.recipes.backbone import Backbone

HEAD = QUICK | {"tune": "head", "steps": 100, "batch_size": 32, "size": 32, "ridge": 0.001}


def scene(seed, width=64):
    rng = np.random.default_rng(seed)
    waves = sum(blur * ndimage.gaussian_filter(rng.normal(size=(64, width, 3)), (blur, blur, 0.7)) for blur in (2, 5))
    return Image.fromarray((rng.uniform(90, 160, 3) + 35 * waves / waves.std()).clip(0, 255).astype(np.uint8))


def cropped(picture, left, top, side):
    return picture.resize((64, 64), Image.Resampling.BICUBIC, (left, top, left + side, top + side))


def copies(seed):
    picture = scene(seed)
    turned = picture.rotate(11, Image.Resampling.BICUBIC)
    return [picture, ImageOps.mirror(picture), picture.rotate(90), turned, cropped(picture, 3, 8, 54)]


def frames(seed):
    return [cropped(scene(seed), left, top, 54) for left, top in ((0, 0), (5, 1), (10, 3), (8, 9), (2, 8))]


def as_images(pictures):
    pixels, count = np.stack(pictures), len(pictures)
    hashes = np.array([hash(picture.tobytes()) % 2**63 for picture in pixels], np.uint64)
    return Images.unlabelled(
        np.arange(count), hashes, pixels.shape[1], [pixels], np.zeros(count, int), np.arange(count)
    )


def labelled(kind, seeds):
    """Labels that nothing in the pictures predicts."""
    pictures = [picture for seed in seeds for picture in kind(seed)]
    return np.stack(pictures), ["ab"[seed % 2] for seed in seeds for _ in range(5)]


def findings(result):
    return {finding["kind"]: finding for finding in result["findings"]}


@pytest.mark.parametrize("kind", [copies, frames])
def test_variants_are_joined_and_other_pictures_are_not(kind):
    pictures = [picture for seed in range(20) for picture in kind(seed)] + [scene(seed) for seed in range(20, 120)]
    assert find_variants(as_images(pictures)).tolist() == [*np.arange(0, 100, 5).repeat(5), *range(100, 200)]


def test_a_long_pan_is_one_group_in_any_order():
    wide = scene(0, 400)
    pictures = [cropped(wide, left, 0, 64) for left in np.random.default_rng(0).permutation(330)]
    assert not find_variants(as_images(pictures)).any()


def test_strokes_on_a_flat_ground_are_not_copies_for_being_alike():
    rng, pictures = np.random.default_rng(0), []
    for _ in range(100):
        pictures.append(Image.new("RGB", (32, 32)))
        points = np.array([[8, 7], [24, 7], [18, 16], [13, 26]]) + rng.normal(0, 2, (4, 2))
        ImageDraw.Draw(pictures[-1]).line(points.ravel().tolist(), "white", int(rng.integers(2, 5)))
    assert len(set(find_variants(as_images(pictures)))) > 95


def test_features_join_frames_in_which_something_has_moved():
    moved = scene(0)
    moved.paste(scene(1).crop((0, 0, 20, 20)), (20, 20))
    images, features = as_images([scene(0), moved, scene(2)]), np.eye(2, dtype=np.float32)
    assert find_variants(images).tolist() == [0, 1, 2]
    assert find_variants(images, lambda: features[[0, 0, 1]], "alike").tolist() == [0, 0, 2]
    assert find_variants(images, lambda: features[[0, 1, 0]], "mistaken").tolist() == [0, 1, 2]


def test_neighbours_are_found_among_many_and_never_in_the_own_group():
    rng = np.random.default_rng(0)
    vectors = unit(rng.normal(size=(2000, 32)).repeat(3, axis=0) + rng.normal(0, 0.2, (6000, 32))).astype(np.float32)
    groups = np.arange(6000) - (np.arange(6000) % 3 == 1)
    pairs = nearest(vectors, np.arange(0, 6000, 3), groups, 1)
    assert (pairs[:, 1] == pairs[:, 0] + 2).mean() > 0.99


@pytest.mark.parametrize("kind", [copies, frames])
def test_the_estimate_does_not_reward_learning_pictures_by_heart(kind, tmp_path):
    result = fewlabel.train(labelled(kind, range(30)), out=tmp_path / "run", **HEAD)
    assert result["estimate"]["interval"][0] < 0.5 < result["estimate"]["interval"][1]
    assert findings(result)["variants"]["count"] > 100
    blind = fewlabel.train(labelled(kind, range(30)), out=tmp_path / "blind", near_copies=False, **HEAD)
    assert blind["estimate"]["interval"][0] > 0.5


@pytest.mark.parametrize("tune", ["head", "all"])
def test_a_pretrained_backbone_helps_in_any_tuning(tune, tmp_path, monkeypatch):
    start = Backbone.__init__
    monkeypatch.setattr(Backbone, "__init__", lambda self, *a: start(self, *a) or setattr(self, "pretrained", True))
    settings = QUICK | {"tune": tune, "size": 32}
    result = fewlabel.train(labelled(copies, range(6)), test=labelled(copies, [6, 7]), out=tmp_path / "run", **settings)
    assert findings(result)["variants"]["count"] == 24


def test_a_pool_of_other_scenes_is_no_other_source(tmp_path):
    given, pool = labelled(frames, range(24)), labelled(frames, range(24, 48))[0]
    result = fewlabel.train(given, unlabelled=pool, out=tmp_path / "run", **HEAD | {"held_folds": 0})
    assert result["counts"]["unlabelled_used"] > 100
    assert findings(result)["foreign_pool"]["count"] == 0


def test_variants_of_test_images_are_not_trained_on(tmp_path):
    test = np.stack([scene(seed).rotate(180) for seed in (0, 1, 10)]), ["a", "b", "a"]
    given, pool = labelled(copies, range(8)), labelled(copies, range(10, 14))[0]
    result = fewlabel.train(given, unlabelled=pool, test=test, out=tmp_path / "run", **HEAD)
    assert (result["counts"]["labelled"], result["counts"]["unlabelled"], result["counts"]["test"]) == (30, 15, 3)
    assert findings(result)["test_variants"]["count"] == 15
    assert pl.read_csv(tmp_path / "run" / "excluded.csv")["reason"].str.contains("mirrored").sum() == 15
    assert len(pl.read_csv(tmp_path / "run" / "labelled.csv")) == 30


def test_the_images_that_link_subjects_are_named_and_the_way_out_works(tmp_path, capsys):
    rows = ["path,label,who"]
    for number in range(12):
        (ImageOps.mirror(scene(0)) if number == 7 else scene(number)).save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,{'ab'[number % 2]},p{number // 6}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    result = fewlabel.train(tmp_path / "labels.csv", subject="who", out=tmp_path / "run", **HEAD)
    assert f"{tmp_path / '0.png'} and {tmp_path / '7.png'}" in " ".join(capsys.readouterr().err.split())
    assert findings(result)["linked_subjects"]["count"] == 2
    assert ".png" not in str(result["findings"])
    assert "estimate" not in result
    apart = fewlabel.train(tmp_path / "labels.csv", subject="who", near_copies=False, out=tmp_path / "apart", **HEAD)
    assert apart["estimate"]["count"] == 12


def test_work_that_needs_held_out_labels_is_refused_with_the_linking_images(tmp_path):
    scene(0).save(tmp_path / "a_p0.png")
    ImageOps.mirror(scene(0)).save(tmp_path / "b_p1.png")
    with pytest.raises(FewlabelError, match=r"a_p0.png and .*b_p1.png.*near_copies=false"):
        fewlabel.grow(
            tmp_path,
            unlabelled=[scene(5), scene(6)],
            name_pattern="{label}_{subject}",
            out=tmp_path.with_name("linked-run"),
            **HEAD,
        )


@pytest.mark.parametrize("subject", [None, "{subject}_*"])
def test_a_test_share_takes_whole_pictures(subject, tmp_path):
    for seed in range(20):
        (folder := tmp_path / "images" / "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(frames(seed)):
            picture.save(folder / f"{seed}-{number % 2}_{number}.png")
    result = fewlabel.train(tmp_path / "images", test_share=0.3, subject=subject, out=tmp_path / "run", **HEAD)
    assert (result["counts"]["labelled"], result["counts"]["test"]) == (70, 30)
    assert "test_variants" not in findings(result)
