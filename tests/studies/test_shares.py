"""The data settings that studies vary: shares of labels and of test images, and the pool's size and seed."""

import numpy as np
import pytest
from PIL import Image
from shapes import shapes

from fewlabel.data.listing import Sources, list_sources
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError


def load(folder, seed=0, pool=(), test=None, **settings):
    listing = list_sources(Sources([folder], pool, test=test), DataSettings(**settings), seed)
    data = listing.load(16)
    assert (listing.counts.labelled, listing.counts.pool) == (len(data.labelled), len(data.pool))
    return data


def test_a_larger_share_of_labels_holds_a_smaller(folders):
    quarter, half = (load(folders / "train", label_share=share) for share in (0.25, 0.5))
    assert np.bincount(quarter.labelled.labels).tolist() == [3, 3, 3]
    assert set(quarter.labelled.keys) < set(half.labelled.keys)
    assert len({*half.labelled.keys, *half.pool.keys}) == 36 == 2 * len(half.pool)
    assert len(load(folders / "train", label_share=0.001).labelled) == 3


def test_a_pool_seed_gives_all_seeds_one_sample(folders):
    def pool(seed, **settings):
        data = load(folders / "train", seed, [folders / "anything"], labels_per_class=2, pool_size=5, **settings)
        return data.pool.keys.tolist()

    assert pool(0) != pool(1)
    assert pool(0, pool_seed=3) == pool(1, pool_seed=3)


def test_labelled_images_join_a_named_pool_without_their_labels(folders):
    data = load(folders / "train", pool=[folders / "elsewhere"], labels_per_class=2, labelled_in_pool=True)
    assert len(data.pool) == 12 + 6
    assert set(data.labelled.keys) < set(data.pool.keys)
    assert (data.pool.labels == -1).all()


def test_a_test_share_parts_no_subject_and_is_the_same_for_all_seeds(tmp_path):
    for number, (image, name) in enumerate(zip(*shapes(20), strict=True)):
        (tmp_path / name).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name / f"p{number // 6}_{number}.png")

    def subjects(images):
        return {key.rpartition("p")[0].rpartition("p")[2].partition("_")[0] for key in images.keys}

    settings = {"test_share": 0.3, "subject": "{subject}_*", "labels_per_class": 2}
    first, second = load(tmp_path, 0, **settings), load(tmp_path, 1, [tmp_path], **settings)
    assert first.test.keys.tolist() == second.test.keys.tolist()
    assert (len(first.test), len(subjects(first.test))) == (18, 3)
    for data in first, second:
        assert not subjects(data.test) & (subjects(data.labelled) | subjects(data.pool))


def test_shares_that_contradict_other_settings_are_refused(folders):
    with pytest.raises(FewlabelError, match="has one"):
        load(folders / "train", test=folders / "test", test_share=0.2)
    with pytest.raises(FewlabelError, match="not both"):
        load(folders / "train", label_share=0.5, labels_per_class=2)
    with pytest.raises(FewlabelError, match="nothing to train on"):
        load(folders / "train", test_share=0.99)
