import sys

import numpy as np
import pytest
from data.making import excluded, found, load, names, picture, save
from matplotlib.cbook import get_sample_data
from PIL import Image

from fewlabel.data.inputs import load_labelled, open_images
from fewlabel.data.pixels import detector, faces
from fewlabel.data.pixels.pictures import NO_FACE, NO_MAIN_FACE
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.cache_files import cached_files


@pytest.fixture(scope="module")
def photographs(face_detector, tmp_path_factory):
    root = tmp_path_factory.mktemp("photographs")
    portrait = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))
    turned = Image.Exif()
    turned[0x0112] = 6
    for name, other in {"a/pair.png": portrait, "b/main.png": portrait.reduce(3)}.items():
        wide = Image.new("RGB", (1100, 600))
        wide.paste(portrait)
        wide.paste(other, (560, 0))
        save(root / name, np.asarray(wide))
    save(root / "a/one.png", np.asarray(portrait))
    save(root / "b/sideways.jpg", np.rot90(np.asarray(portrait)), exif=turned)
    save(root / "b/tilted.png", np.asarray(portrait.rotate(20)))
    save(root / "a/wall.png", picture("wall", side=200))
    return root


def test_training_takes_the_main_face_aligned(photographs):
    for _ in range(2):  # the second time from the store
        data = load(photographs, faces=True, side=32)
        assert excluded(data) == {"pair.png": NO_MAIN_FACE, "wall.png": NO_FACE}
    assert found(data)["no_face"] == 2
    assert np.corrcoef(data.labelled.pixels().reshape(4, -1)).min() > 0.75


def test_prediction_has_a_row_for_each_face_and_trainings_pixels(photographs):
    (chunk,) = open_images(photographs, DataSettings(faces=True), 32).chunks(10)
    assert [box and box[0] for box in chunk.boxes] == [1, 1, 2, None, 1, 2, 1, 1]
    assert (chunk.problems[3], chunk.inputs) == (NO_FACE, 6)
    for _, x, y, width, height in chunk.boxes[0], chunk.boxes[6]:
        assert 150 < x < 265 < x + width < 380
        assert 80 < y < 220 < y + height < 360
    trained = load(photographs, faces=True, side=32).labelled
    for name, pixels in zip(names(trained), trained.pixels(), strict=True):
        np.testing.assert_array_equal(chunk.images.pixels([names(chunk.images).index(name)])[0], pixels)


def test_faces_are_detected_once_whatever_the_size_or_verb(photographs, monkeypatch, tmp_path):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    settings = DataSettings(faces=True)
    (first,) = open_images(photographs, settings, 40).chunks(10)
    monkeypatch.setattr(faces, "detect", lambda pixels: pytest.fail("detected again"))
    assert len(load(photographs, faces=True, side=24).labelled) == 4
    assert len(load_labelled(photographs, ["a", "b"], settings, 48)) == 4
    (again,) = open_images(photographs, settings, 40).chunks(10)
    assert again.boxes == first.boxes
    np.testing.assert_array_equal(again.images.pixels(), first.images.pixels())
    assert len(cached_files("checks")) >= 6  # so they count towards the limit, and can be cleared


def test_frames_in_memory_leave_nothing_in_the_cache(photographs, monkeypatch, tmp_path):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    (chunk,) = open_images([Image.open(photographs / "a/one.png")], DataSettings(faces=True), 32).chunks(10)
    assert (len(chunk.images), len(cached_files("checks"))) == (1, 0)


def test_a_missing_detector_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cv2", None)
    detector.load_detector.cache_clear()
    with pytest.raises(FewlabelError, match=r"pip install.*\[faces\]"):
        load(tmp_path, faces=True)
