"""Objects of the ``datasets`` library, and the files that it writes."""

import numpy as np
import pytest
from data.making import labels, listing, load, picture, save, write
from PIL import Image

from fewlabel.data.inputs import open_images
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

datasets = pytest.importorskip("datasets")

IMAGES = np.array([picture(number) for number in range(4)])
NAMES = ["dog", "cat", "dog", "cat"]


def data_set(images=IMAGES, column="image", names=("dog", "cat"), **more):
    pictures = [Image.fromarray(one) if isinstance(one, np.ndarray) else one for one in images]
    made = datasets.Dataset.from_dict({column: pictures, "label": [0, 1, 0, 1], **more})
    return made.cast_column(column, datasets.Image()).cast_column("label", datasets.ClassLabel(names=list(names)))


def other(name, **options):
    return data_set([picture(name, number) for number in range(4)], **options)


FORMS = {
    "plain": data_set,
    "another column": lambda: data_set(column="photo"),
    "torch": lambda: data_set().with_format("torch"),
    "reordered": lambda: data_set().select([3, 2, 1, 0]).select([3, 2, 1, 0]),
    "transformed": lambda: data_set(255 - IMAGES).with_transform(
        lambda rows: {"pixel_values": [1 - np.asarray(image) / 255 for image in rows["image"]]}
    ),
    "arrays": lambda: datasets.Dataset.from_dict({"image": IMAGES, "label": NAMES}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_data_set_is_a_source(form):
    data = load(FORMS[form]())
    assert list(labels(data).values()) == NAMES
    np.testing.assert_array_equal(data.labelled.pixels(), IMAGES)
    assert len(open_images(FORMS[form](), DataSettings(), 8)) == 4


def test_files_subjects_and_a_damaged_image(tmp_path):
    paths = [str(save(tmp_path / f"{number}.png", image)) for number, image in enumerate(IMAGES)]
    source = data_set(paths, who=list("aabb"))
    assert len(set(load(source, subject="who").labelled.groups)) == 2
    write(tmp_path / "0.png", "damaged")
    np.testing.assert_array_equal(load(source).labelled.pixels(), IMAGES[1:])


def test_a_dictionary_gives_its_splits(capsys):
    source = datasets.DatasetDict(train=data_set(), test=other("test"), extra=other("extra"))
    data = load(source)
    assert (len(data.labelled), len(data.pool), len(data.test)) == (4, 0, 4)
    assert "data['extra']" in capsys.readouterr().err
    assert len(load(source, unlabelled=[source["extra"]]).pool) == 4


def test_a_streamed_data_set_is_refused():
    with pytest.raises(FewlabelError, match="without streaming"):
        listing(data_set().to_iterable_dataset())


def test_a_downloaded_repository(tmp_path, capsys):
    write(tmp_path / "dataset_infos.json", "{}")
    write(tmp_path / "README.md", "")
    for split in "train", "test", "extra":
        other(split, names="0123456789").to_parquet(tmp_path / f"cropped/{split}-00000-of-00001.parquet")
    found = listing(tmp_path)
    assert (found.counts.labelled, found.counts.test, found.mirror) == (4, 4, False)
    assert "Left out extra-00000-of-00001.parquet" in capsys.readouterr().err
    assert listing(tmp_path, unlabelled=[tmp_path / "cropped/extra-00000-of-00001.parquet"]).counts.pool == 4
    data_set().to_parquet(tmp_path / "whole/train-00000-of-00001.parquet")
    with pytest.raises(FewlabelError, match=r"Name one of them: .*cropped, .*whole"):
        listing(tmp_path)
    assert listing(tmp_path / "whole").mirror
