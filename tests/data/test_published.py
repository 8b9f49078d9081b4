"""Each reader on a small tree in its data set's layout."""

import hashlib
import io
import json
import pickle
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import polars as pl
import pytest
from data.making import labels, listing, load, picture, read, save, tree, write
from PIL import Image
from scipy.io import savemat

from fewlabel.data.readers.published import downloads
from fewlabel.data.readers.published.fer import majority
from fewlabel.data.readers.sources import path_of
from fewlabel.data.readers.tables import read_table, write_table
from fewlabel.errors import FewlabelError

GREY = [picture(number, side=48)[..., 0] for number in range(4)]
SMALL = np.array([picture(number, side=32) for number in range(4)])
USAGE = ["Training", "Training", "PublicTest", "PrivateTest"]


def by_role(data):
    return [list(labels(data, role).values()) for role in ("labelled", "validation", "test")]


def fer_table(path, header="emotion,pixels,Usage"):
    cells = {"emotion": "4646", "pixels": [" ".join(map(str, grey.ravel())) for grey in GREY], "Usage": USAGE}
    rows = zip(*(cells[name.strip()] for name in header.split(",")), strict=True)
    return write(path, "\n".join([header, *map(",".join, rows), ""]))


@pytest.mark.parametrize(
    ("name", "header"), [("fer2013.csv", "emotion,pixels,Usage"), ("icml_face_data.csv", "emotion, Usage, pixels")]
)
def test_fer2013_tables(tmp_path, name, header):
    for source in fer_table(tmp_path / name, header), tmp_path:
        data = load(source, side=48)
        assert by_role(data) == [["sad", "neutral"], ["sad"], ["neutral"]]
        np.testing.assert_array_equal(data.test.pixels()[0, ..., 1], GREY[3])


def test_our_tables_point_into_a_packed_source(tmp_path):
    data = load(fer_table(tmp_path / "fer2013.csv"))
    write_table(tmp_path / "run" / "labels.csv", {"path": data.labelled.keys, "label": ["a", "b"]})
    assert read_table(tmp_path / "run" / "labels.csv")["path"] == ["../fer2013.csv#0", "../fer2013.csv#1"]
    assert list(load(tmp_path / "run" / "labels.csv").labelled.hashes) == list(data.labelled.hashes)


def test_fer2013_folders(tmp_path):
    tree(tmp_path, "train/sad/Training_1.jpg", "train/fear/Training_2.jpg", "test/sad/PublicTest_3.jpg")
    assert by_role(load(tmp_path)) == [["fear", "sad"], [], ["sad"]]
    assert by_role(load(tree(tmp_path, "test/fear/PrivateTest_4.jpg"))) == [["fear", "sad"], ["sad"], ["fear"]]


def test_the_ferplus_majority_rule():
    votes = ["4001320000", "6011000020", "5003100010", "4004100010", "2008000000", "0000000028"]
    assert majority(np.array([list(row) for row in votes], int)) == [None, "neutral", "neutral", None, "sadness", None]


def test_ferplus_joins_by_position(tmp_path):
    header = "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF\n"
    rows = ["Training,,9,0,0,0,0,0,0,0,0,0", "Training,fer0000000.png,0,9,0,0,0,0,0,0,0,0"]
    rows += ["PublicTest,fer0000001.png,5,5,0,0,0,0,0,0,0,0", "PrivateTest,fer0000002.png,0,0,0,0,0,0,0,9,0,0"]
    votes = write(tmp_path / "fer2013new.csv", header + "\n".join(rows))
    with pytest.raises(FewlabelError, match="no images"):
        read(votes)
    fer_table(tmp_path / "fer2013.csv")
    assert read(votes) == read(tmp_path) == {"fer2013.csv#1": "happiness", "fer2013.csv#3": "contempt"}
    with pytest.raises(FewlabelError, match="same rows"):
        read(write(votes, header + "\n".join(rows[1:])))


def test_ferplus_folders(tmp_path):
    write(
        tree(tmp_path / "FER2013Train", "1.png", "2.png") / "label.csv",
        "1.png,9,0,0,0,0,0,0,0,0,0\n2.png,0,9,0,0,0,0,0,0,0,0",
    )
    write(tree(tmp_path / "FER2013Test", "3.png") / "label.csv", '3.png,"(0, 0, 48, 48)",0,9,1,0,0,0,0,0,0,0\n')
    assert by_role(load(tmp_path)) == [["neutral", "happiness"], [], ["happiness"]]


def test_rafdb(tmp_path):
    labels = write(
        tmp_path / "basic/EmoLabel/list_patition_label.txt", "train_00001.jpg 1\ntrain_00002.jpg 7\ntest_0001.jpg 7\n"
    )
    with pytest.raises(FewlabelError, match="Unpack"):
        listing(tmp_path)
    tree(
        tmp_path / "basic/Image/aligned", "train_00001_aligned.jpg", "train_00002_aligned.jpg", "test_0001_aligned.jpg"
    )
    assert by_role(load(tmp_path)) == [["surprise", "neutral"], [], ["neutral"]]
    write(labels, "train_00001.jpg 11\n")
    with pytest.raises(FewlabelError, match="compound"):
        listing(tmp_path)


def test_rafdb_in_numbered_folders(tmp_path):
    tree(
        tmp_path / "DATASET",
        *(f"train/{n}/train_0000{n}_aligned.jpg" for n in range(1, 8)),
        "test/6/test_0001_aligned.jpg",
    )
    write(
        tmp_path / "train_labels.csv",
        "image,label\n" + "".join(f"train_0000{n}_aligned.jpg,{n}\n" for n in range(1, 8)),
    )
    assert by_role(load(tmp_path))[2] == ["anger"]


def test_affectnet_tables(tmp_path):
    def row(name, number):
        save(tmp_path / "Manually_Annotated_Images" / name)
        return f"{name},NULL,1,9,9,{';'.join(['1.5'] * 136)},{number},0.1,-0.2\n"

    lists = tmp_path / "Manually_Annotated_file_lists"
    header = "subDirectory_filePath,face_x,face_y,face_width,face_height,facial_landmarks,expression,valence,arousal\n"
    write(lists / "training.csv", header + row("1/a.jpg", 0) + row("1/b.BMP", 7) + row("2/c.jpg", 8))
    write(lists / "validation.csv", row("3/d.png", 7))
    assert by_role(load(tmp_path)) == [["neutral", "contempt"], [], ["contempt"]]
    made = write(lists / "automatically_annotated.csv", header + row("4/e.jpg", 1) + row("4/f.jpg", 2))
    assert set(load(made).labelled.label_sources) == {"model"}


def test_affectnet_arrays(tmp_path):
    for name, number in {"train_set/0": "1", "train_set/7": 6, "val_set/0": "6"}.items():
        split, stem = name.split("/")
        save(tmp_path / split / "images" / f"{stem}.jpg")
        (tmp_path / split / "annotations").mkdir(exist_ok=True)
        np.save(tmp_path / split / "annotations" / f"{stem}_exp.npy", number)
    assert by_role(load(tmp_path)) == [["happiness", "anger"], [], ["anger"]]
    np.save(tmp_path / "val_set/annotations/0_exp.npy", np.array("1", object))
    with pytest.raises(FewlabelError, match="pickle"):
        listing(tmp_path)


def test_kdef(tmp_path):
    files = ["AF01/AF01AFS.JPG", "BF01/BF01ANHL.JPG", "AM01/AM01AFFR.JPG", "AF31/AF31V.JPG", "AM31/AM31H.JPG"]
    data = load(tree(tmp_path, *(f"KDEF/{name}" for name in files), "AKDEF/FAFFL.JPG"))
    assert by_role(data)[0] == ["afraid", "sad", "afraid", "surprised", "angry"]
    assert (list(data.labelled.groups).count(data.labelled.groups[0]), len(set(data.labelled.groups))) == (2, 4)
    assert not len(data.pool)


def test_kdef_sorted_into_folders_keeps_its_subjects(tmp_path):
    data = load(tree(tmp_path, "fear/AF01AFS.JPG", "anger/BF01ANS.JPG"))
    assert (data.classes, len(set(data.labelled.groups))) == (["anger", "fear"], 1)


def test_celeba(tmp_path):
    root = tree(tmp_path / "celeba", *(f"img_align_celeba/{number}.jpg" for number in range(4)))
    write(root / "list_eval_partition.txt", "0.jpg 0\n1.jpg 0\n2.jpg 1\n3.jpg 2\n")
    write(root / "identity_CelebA.txt", "0.jpg 5\n1.jpg 5\n2.jpg 6\n3.jpg 7\n")
    write(root / "list_attr_celeba.txt", "4\nBald Smiling \n0.jpg  1 -1\n1.jpg -1  1\n2.jpg -1  1\n3.jpg  1 -1\n")
    data = load(tmp_path)
    assert by_role(data) == [["not smiling", "smiling"], ["smiling"], ["not smiling"]]
    assert len(set(data.labelled.groups)) == 1
    assert by_role(load(root, label_column="Bald"))[0] == ["bald", "not bald"]


def svhn(root):
    root.mkdir(exist_ok=True)
    for split, rows in {"train": slice(2), "test": slice(2, 4)}.items():
        savemat(
            root / f"{split}_32x32.mat", {"X": SMALL[rows].transpose(1, 2, 3, 0), "y": np.array([[10], [1]], np.uint8)}
        )
    return root


def test_svhn(tmp_path):
    sources = listing(svhn(tmp_path))
    data = sources.load(32)
    assert (by_role(data), sources.mirror) == ([["0", "1"], [], ["0", "1"]], False)
    np.testing.assert_array_equal(data.test.pixels(), SMALL[2:])


def cifar(root, hundred, binary):
    root.mkdir(parents=True)
    planes = SMALL.transpose(0, 3, 1, 2).reshape(4, -1)
    for name, rows in zip(
        ("train", "test") if hundred else ("data_batch_1", "test_batch"), np.split(planes, 2), strict=True
    ):
        if binary:
            np.hstack([np.array([[9, 1], [9, 0]], np.uint8)[:, 1 - hundred :], rows]).tofile(root / f"{name}.bin")
        else:
            (root / name).write_bytes(pickle.dumps({"data": rows, "fine_" * hundred + "labels": [1, 0]}, protocol=2))
    if binary:
        write(root / ("fine_label_names.txt" if hundred else "batches.meta.txt"), "zebra\napple\n\n")
    else:
        meta = pickle.dumps({"fine_" * hundred + "label_names": ["zebra", "apple"]})
        (root / ("meta" if hundred else "batches.meta")).write_bytes(meta)
    return root


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_cifar(tmp_path, hundred, binary):
    data = load(cifar(tmp_path / "cifar", hundred, binary).parent, side=32)
    assert by_role(data) == [["apple", "zebra"], [], ["apple", "zebra"]]
    np.testing.assert_array_equal(data.test.pixels(), SMALL[2:])


def test_a_pickle_runs_no_code(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    root = cifar(tmp_path / "cifar", hundred=True, binary=False)
    (root / "train").write_bytes(pickle.dumps({"data": Touches()}))
    with pytest.raises(FewlabelError, match="asks to run"):
        listing(root)
    assert not (tmp_path / "ran").exists()


def tiny_imagenet(root):
    tree(root, "train/n2/images/n2_0.JPEG", "train/n1/images/n1_0.JPEG", "val/images/val_0.JPEG", "test/images/t.JPEG")
    write(root / "wnids.txt", "n2\nn1\n")
    write(root / "words.txt", "n0\tentity\nn1\tgoldfish, Carassius auratus\nn2\tbee\n")
    write(root / "val/val_annotations.txt", "val_0.JPEG\tn2\t0\t0\t9\t9\n")
    return root


def test_tiny_imagenet(tmp_path):
    expected = [["goldfish", "bee"], [], ["bee"]]
    assert (
        by_role(load(tiny_imagenet(tmp_path))) == by_role(load(tmp_path / "train", test=tmp_path / "val")) == expected
    )


def test_hugging_face_parquet(tmp_path):
    def png(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    features = {"info": {"features": {"label": {"names": ["zebra", "apple"], "_type": "ClassLabel"}}}}
    (tmp_path / "data").mkdir()
    for split, rows, numbers in ("train", SMALL[:3], [1, 0, -1]), ("test", SMALL[3:], [1]):
        table = pl.DataFrame({"image": [{"bytes": png(row), "path": "p1_x.png"} for row in rows], "label": numbers})
        table.write_parquet(
            tmp_path / f"data/{split}-00000-of-00001.parquet", metadata={"huggingface": json.dumps(features)}
        )
    data = load(tmp_path, side=32)
    assert (by_role(data), len(data.pool)) == ([["apple", "zebra"], [], ["apple"]], 1)
    np.testing.assert_array_equal(data.labelled.pixels(), SMALL[:2])
    assert len(set(load(tmp_path / "data/train-00000-of-00001.parquet", subject="{subject}_*").labelled.groups)) == 1


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The address of a server, on this machine, of the test's own folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as httpd:
        Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.mark.parametrize("name", downloads.NAMES)
def test_a_name_downloads_once(tmp_path, monkeypatch, server, name):
    from torchvision import datasets

    def offer(path):
        return f"{server}/{path.parent.name}/{path.name}", path.name, hashlib.md5(path.read_bytes()).hexdigest()

    served = tmp_path / "served"
    if name == "svhn":
        files = {file.name.partition("_")[0]: offer(file) for file in svhn(served).iterdir()}
        monkeypatch.setattr(datasets.SVHN, "split_list", files)
    elif name == "tiny-imagenet":
        tiny_imagenet(tmp_path / "tree" / "tiny-imagenet-200")
        url, _, md5 = offer(Path(shutil.make_archive(served / "tiny", "zip", tmp_path / "tree")))
        monkeypatch.setattr(downloads, "TINY_IMAGENET", {"url": url, "md5": md5})
    else:
        kind = getattr(datasets, name.upper())
        root = cifar(tmp_path / "tree" / kind.base_folder, hundred=name == "cifar100", binary=False)
        url, _, md5 = offer(Path(shutil.make_archive(served / "cifar", "gztar", root.parent)))
        parts = {part: [offer(root / getattr(kind, part)[0][0])[1:]] for part in ("train_list", "test_list")}
        meta = {**kind.meta, "md5": offer(root / kind.meta["filename"])[2]}
        for attribute, value in {"url": url, "tgz_md5": md5, "meta": meta, **parts}.items():
            monkeypatch.setattr(kind, attribute, value)
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    served.rename(tmp_path / "away")
    with pytest.raises(FewlabelError, match=f"Cannot download {name}"):
        listing(name)
    (tmp_path / "away").rename(served)
    assert listing(name).counts.labelled == 2
    shutil.rmtree(served)
    assert len(load(name).test)


@pytest.mark.parametrize(
    ("content", "hides"), [([], False), ([".fewlabel.lock"], False), ([".fewlabel", "0.png"], False), (["0.png"], True)]
)
def test_only_a_users_own_folder_hides_the_data_set_of_its_name(tmp_path, monkeypatch, content, hides):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(downloads.NAMES, "cifar100", lambda folder: Path(folder).mkdir())
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "cifar100").mkdir()
    for name in content:
        (folder / name).touch()
    assert path_of("cifar100") == (folder if hides else tmp_path / "cache" / "datasets" / "cifar100")
    assert path_of("./cifar100") == folder


def raf_lines(root):
    lines = [f"train_{number:05}.jpg {number % 7 + 1}" for number in range(14)]
    write(root / "EmoLabel/list_patition_label.txt", "\n".join(lines))
    return [line.split()[0] for line in lines]


def test_rafdb_unpacked_twice_over_and_with_its_originals(tmp_path):
    names = raf_lines(tmp_path)
    with pytest.raises(FewlabelError, match="--images"):
        read(tmp_path)
    tree(tmp_path / "Image/aligned/aligned", *(name.replace(".jpg", "_aligned.jpg") for name in names))
    tree(tmp_path / "Image/original/original", *names)
    assert read(tmp_path)["train_00003_aligned.jpg"] == "happiness"
    assert list(read(tmp_path, images=tmp_path / "Image/original")) == names


def test_rafdbs_repack_keeps_its_class_names(tmp_path):
    labels = {f"train_{number:05}_aligned.jpg": number % 7 + 1 for number in range(14)}
    tree(tmp_path / "DATASET/train", *(f"{label}/{name}" for name, label in labels.items()))
    tree(tmp_path / "DATASET/train", "1/train_00000_aligned (1).jpg")
    assert read(tmp_path / "DATASET")["train_00000_aligned (1).jpg"] == "surprise"
    rows = "".join(f"{name},{label}\n" for name, label in labels.items())
    assert read(write(tmp_path / "train_labels.csv", f"image,label\n{rows}"))["train_00003_aligned.jpg"] == "happiness"
    write(tmp_path / "test_labels.csv", "image,label\ntest_0001_aligned.jpg,1\n")
    tree(tmp_path / "DATASET/test", "1/test_0001_aligned.jpg")
    assert read(tmp_path)["test_0001_aligned.jpg"] == "surprise"
