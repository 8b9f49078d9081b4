import os
import subprocess
import sys

import numpy as np
import pytest
from data.making import class_folders, listing, load, names, picture, save, write

import fewlabel
from fewlabel.data.images import Images
from fewlabel.data.inputs import load_labelled, open_images
from fewlabel.data.pixels import decoding, store
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.files import MARKER


@pytest.fixture
def decodes(monkeypatch):
    """A list that grows by one with each image that is decoded."""
    calls, real = [], decoding.to_pixels
    monkeypatch.setattr(decoding, "to_pixels", lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def segments(source):
    return list(store.source_folder(str(source.resolve())).glob("*/*.images"))


def test_only_what_is_used_is_decoded_and_only_once(tmp_path, decodes):
    sources = listing(class_folders(tmp_path, 10), labels_per_class=2)
    assert not decodes
    sources.load(16, 3)
    assert len(decodes) == 7
    load(tmp_path)
    load(tmp_path)
    assert len(decodes) == 20
    fewlabel.cache("clear", tmp_path)
    load(tmp_path)
    assert len(decodes) == 40


def test_a_change_is_noticed_even_with_the_same_size_and_time(tmp_path):
    path = save(class_folders(tmp_path) / "sad" / "z.bmp", picture("old"))
    before = listing(tmp_path)
    old, status = before.load(16).labelled, path.stat()
    save(path, picture("new"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    if sys.platform == "win32":
        pytest.skip("Windows keeps no change time")
    assert listing(tmp_path).fingerprint != before.fingerprint
    np.testing.assert_array_equal(load(tmp_path).labelled.pixels([-1])[0], picture("new"))
    np.testing.assert_array_equal(old.pixels([-1])[0], picture("old"))


def test_the_fingerprint_follows_files_and_labels_but_not_our_runs(tmp_path):
    prints = [listing(class_folders(tmp_path)).fingerprint]
    write(save(tmp_path / "run" / "x.png").with_name(MARKER), "")
    assert listing(tmp_path).fingerprint == prints[0]
    save(tmp_path / "sad" / "new.png")
    prints.append(listing(tmp_path).fingerprint)
    (tmp_path / "sad" / "sad0.png").unlink()
    prints += [listing(tmp_path).fingerprint, listing(tmp_path, rename_classes={"sad": "low"}).fingerprint]
    assert len(set(prints)) == 4
    assert names(load(tmp_path).labelled)[3:] == ["new.png", "sad1.png", "sad2.png"]


def test_a_segment_cut_short_is_decoded_again(tmp_path):
    expected = load(class_folders(tmp_path)).labelled.pixels()
    (segment,) = segments(tmp_path)
    segment.write_bytes(segment.read_bytes()[:-5])
    np.testing.assert_array_equal(load(tmp_path).labelled.pixels(), expected)


def test_an_interrupted_load_keeps_its_finished_segments(tmp_path, monkeypatch, decodes):
    def interrupted(*arguments):
        batches = decoding.decode(*arguments)
        yield next(batches)
        yield next(batches)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(store, "_SEGMENT_BYTES", 1)
        patch.setattr(store, "decode", interrupted)
        load(class_folders(tmp_path))
    decodes.clear()
    np.testing.assert_array_equal(
        load(tmp_path).labelled.pixels([0])[0], picture(*(tmp_path / "happy/happy0.png").parts[-4:])
    )
    assert len(decodes) == 4


def test_two_processes_fill_one_store_and_neither_imports_torch(tmp_path):
    script = (
        "import sys; from fewlabel.data import inputs, listing, settings;"
        "data = listing.list_sources(listing.Sources([sys.argv[1]]), settings.DataSettings(), 0).load(16);"
        "print(data.labelled.pixels().sum(), 'torch' in sys.modules)"
    )
    command = [sys.executable, "-c", script, class_folders(tmp_path, 40)]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert {run.communicate()[0] for run in runs} == {f"{load(tmp_path).labelled.pixels().sum()} False\n"}


def test_settings_import_no_heavy_library():
    script = "import sys, fewlabel.data.settings; sys.exit(bool({'numpy', 'polars', 'PIL'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(write(tmp_path / "file", "")))
    with pytest.raises(FewlabelError, match="FEWLABEL_CACHE"):
        load(class_folders(tmp_path / "train"))


def test_images_select_join_and_relabel(tmp_path):
    first, second = (load(class_folders(tmp_path / name)).labelled for name in "ab")
    both = Images.join([first[[4, 1]], second[second.labels == 1], first[:0], first[[]]])
    np.testing.assert_array_equal(both.pixels(), np.concatenate([first.pixels([4, 1]), second.pixels()[3:]]))
    relabelled = both.with_labels([0, -1, 1, 0, 0], "model")
    assert list(relabelled.label_sources[:2]) == ["model", ""]
    assert list(both.labels) == [1, 0, 1, 1, 1]
    with pytest.raises(ValueError, match="read-only"):
        both.labels[0] = 0


def test_every_route_gives_the_same_pixels(tmp_path):
    train, test = class_folders(tmp_path / "train"), class_folders(tmp_path / "test")
    save(test / "sad" / "wide.jpg", picture("wide", side=700)[:300])
    write(test / "happy" / "broken.jpg", "")
    data = load(train, test=test, side=24)
    scored = load_labelled(test, data.classes, DataSettings(), 24)
    chunks = list(open_images(test, DataSettings(), 24).chunks(3))
    assert [problem for chunk in chunks for problem in chunk.problems] == ["empty file"] + [""] * 7
    for images in scored, Images.join([chunk.images for chunk in chunks]):
        assert (list(images.keys), list(images.hashes)) == (list(data.test.keys), list(data.test.hashes))
        np.testing.assert_array_equal(images.pixels(), data.test.pixels())


def test_a_listing_describes_the_training_images_only(tmp_path):
    for name in "x/1.png", "y/2.png":
        save(tmp_path / "train" / name, picture(name, side=40)[:10])
    sources = listing(tmp_path / "train", test=class_folders(tmp_path / "test", 3, "xy"))
    assert (sources.natural_side, sources.mirror, len(sources.paths)) == (20, True, 2)
    sample = sources.sample(5, 16)
    assert len(sample) == 5
    assert {one.tobytes() for one in sample} == {one.tobytes() for one in sources.load(16).labelled.pixels()}
    assert sources.seconds_per_image(16) > 0


def test_answers_about_pool_images_are_not_decoded_again(tmp_path, decodes):
    labelled, pool = class_folders(tmp_path / "labelled"), class_folders(tmp_path / "pool")
    load(labelled, unlabelled=[pool])
    answers = write(tmp_path / "ask.csv", "path,label\npool/sad/sad0.png,sad\n")
    assert (len(load(labelled, answers, unlabelled=[pool]).labelled), len(decodes)) == (7, 12)
