import numpy as np
import pytest
from data.making import labels, listing, load, picture, save
from PIL import Image

from fewlabel.data.inputs import open_images
from fewlabel.data.readers.tables import write_table
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

IMAGES = np.array([picture(number) for number in range(4)])
LABELS = ["x", "y", "x", "y"]


class Pets:
    classes = ("x", "y")

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return IMAGES[index].transpose(2, 0, 1) / np.float32(255), index % 2


@pytest.mark.parametrize(
    "source",
    [
        (IMAGES, LABELS),
        (IMAGES / 255, np.array(LABELS)),
        (IMAGES.astype(float), LABELS),
        (IMAGES.astype(np.uint16) * 257, LABELS),
        (IMAGES.transpose(0, 3, 1, 2), LABELS),
        (list(map(Image.fromarray, IMAGES)), LABELS),
        list(zip(IMAGES, LABELS, strict=True)),
        [{"image": image, "label": label} for image, label in zip(IMAGES, LABELS, strict=True)],
        Pets(),
    ],
)
def test_every_form_gives_the_same_data(source):
    data = load(source)
    assert list(labels(data).values()) == LABELS
    np.testing.assert_array_equal(data.labelled.pixels(), IMAGES)


def test_tensors():
    import torch

    data = load(torch.utils.data.TensorDataset(torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255, torch.arange(4) % 2))
    assert data.classes == ["0", "1"]
    np.testing.assert_array_equal(data.labelled.pixels(), IMAGES)


def test_a_list_of_files(tmp_path):
    paths = [save(tmp_path / f"{number}.png", image) for number, image in enumerate(IMAGES)]
    np.testing.assert_array_equal(load((paths, LABELS)).labelled.pixels(), IMAGES)


@pytest.mark.parametrize("missing", [-1, None, float("nan"), ""])
def test_missing_labels_make_the_pool(missing):
    data = load((IMAGES, [0, 1, missing, 1]))
    assert (data.classes, len(data.pool)) == (["0", "1"], 1)


@pytest.mark.parametrize("subject", [None, "subject"])
def test_subjects_come_third(subject):
    assert len(set(load((IMAGES, LABELS, ["a", "a", "b", "b"]), subject=subject).labelled.groups)) == 2


@pytest.mark.parametrize(
    ("source", "count"), [(IMAGES[0], 1), (Image.fromarray(IMAGES[0]), 1), (IMAGES[..., 0], 4), (tuple(IMAGES[:2]), 2)]
)
def test_one_image_is_told_from_several(source, count):
    assert len(open_images(source, DataSettings(), 8)) == count


def test_a_changed_array_is_noticed():
    images = IMAGES.copy()
    before = load((images, LABELS)).labelled.pixels()
    images[0] = picture("new")
    assert (load((images, LABELS)).labelled.pixels([0]) != before[0]).any()


def test_a_table_can_label_images_of_an_array(tmp_path):
    keys = open_images(IMAGES, DataSettings(), 16).keys
    write_table(tmp_path / "ask.csv", {"path": keys[:2], "label": ["x", "y"]})
    data = load(tmp_path / "ask.csv", unlabelled=[IMAGES])
    np.testing.assert_array_equal(data.labelled.pixels(), IMAGES[:2])
    assert len(data.pool) == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((IMAGES, LABELS[:3]), "4 images but 3 labels"),
        ((IMAGES / 128 - 1, LABELS), "normalisation"),
        ((IMAGES.reshape(4, -1), LABELS), "shape"),
        ((IMAGES, np.eye(4)[:, :2]), "label"),
        ([], "no images"),
        (7, "Cannot read images from"),
    ],
)
def test_bad_arrays_are_refused(source, message):
    with pytest.raises(FewlabelError, match=message):
        listing(source)


def test_a_few_dark_arrays_are_pointed_out_with_advice_that_works(capsys):
    source = np.random.default_rng(0).integers(0, 17, (4, 16, 16)).astype(float), list("abab")
    assert load(source).labelled.pixels().max() == 16
    assert "nearly black. If that is not how they should look, give --set pixel_range=0,16" in capsys.readouterr().err
    assert load(source, pixel_range="0,16").labelled.pixels().max() == 255
    assert "nearly black" not in capsys.readouterr().err


def test_normalised_values_are_read_once_their_range_is_given():
    np.testing.assert_array_equal(load((IMAGES / 127.5 - 1, LABELS), pixel_range=(-1, 1)).labelled.pixels(), IMAGES)


def test_an_array_keeps_its_name_whatever_its_type_and_range():
    keys = load((IMAGES, LABELS)).labelled.keys.tolist()
    assert load((IMAGES / 255, LABELS), pixel_range=2).labelled.keys.tolist() == keys
    brighter = load((IMAGES / 255, LABELS), pixel_range=20).labelled.pixels()
    assert (load((IMAGES.astype(float), LABELS), pixel_range=20).labelled.pixels() > brighter).any()
