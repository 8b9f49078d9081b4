"""SVHN, CIFAR-10, CIFAR-100 and Tiny ImageNet."""

import pickle
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewlabel.data.catalogue import Catalogue, Pack
from fewlabel.data.readers.folder_scan import scan
from fewlabel.data.readers.published.common import combined, fields_of, first_existing, named
from fewlabel.data.settings import DataSettings

_CIFAR_NAMES = ("batches.meta", "meta", "batches.meta.txt", "fine_label_names.txt")
_CIFAR_PARTS = {**{f"data_batch_{number}": "train" for number in range(1, 6)}, "test_batch": "test"}
_CIFAR_PARTS |= {"train": "train", "test": "test"}
_CIFAR_BYTES = 3 * 32 * 32


def read_svhn(path: Path, settings: DataSettings) -> Catalogue | None:
    """The folder gives the train and test files. The extra images are read only if their file is named."""
    files = {path / "train_32x32.mat": "train", path / "test_32x32.mat": "test"} if path.is_dir() else {path: ""}
    parts = []
    for file, split in files.items():
        if file.name.endswith("_32x32.mat") and file.is_file():
            from scipy.io.matlab import MatReadError, loadmat

            try:
                content = loadmat(file, variable_names=("X", "y"))
            except MatReadError as error:
                raise ValueError(error) from error
            digits = named(content["y"].ravel() % 10, "0123456789")  # the digit 0 has the label 10
            parts.append(_packed(file, content["X"].astype(np.uint8, copy=False).transpose(3, 0, 1, 2), digits, split))
    return combined("SVHN", parts, mirror=False)


def read_cifar(path: Path, settings: DataSettings) -> Catalogue | None:
    """Either data set, in its Python or its binary version: the folder, or one of its files."""
    folder = path if path.is_dir() else path.parent
    meta = first_existing(folder, *_CIFAR_NAMES)
    if meta is None or not meta.is_file():
        return None
    binary = meta.suffix == ".txt"
    files = {folder / f"{name}{'.bin' * binary}": split for name, split in _CIFAR_PARTS.items()}
    files = {
        file: split if path == folder else ""
        for file, split in files.items()
        if file.is_file() and path in (file, folder)
    }
    if not files:
        return None
    if binary:
        names = [line[0] for line in fields_of(meta)]
    else:
        content = _unpickle(meta)
        names = [_text(name) for name in content.get("fine_label_names") or content["label_names"]]
    hundred = meta.name in ("meta", "fine_label_names.txt")
    parts = []
    for file, split in files.items():
        if binary:  # a record is the coarse label if there is one, the label, then the image
            records = np.fromfile(file, np.uint8).reshape(-1, hundred + 1 + _CIFAR_BYTES)
            numbers, planes = records[:, int(hundred)], records[:, -_CIFAR_BYTES:]
        else:
            content = _unpickle(file)
            numbers, planes = content["fine_labels" if hundred else "labels"], np.asarray(content["data"], np.uint8)
        parts.append(_packed(file, planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), named(numbers, names), split))
    return combined("CIFAR-100" if hundred else "CIFAR-10", parts)


def _packed(file: Path, pixels: np.ndarray, labels: list[str], split: str) -> Catalogue:
    pack = Pack.of_file(file, len(pixels), pixels.__getitem__)
    return Catalogue("", pack.rows(label=labels, split=split or None), {pack.name: pack})


class _ArraysOnly(pickle.Unpickler):
    """A pickle can call whatever it names, so it may name nothing but the makers of a plain array."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        arrays = ("numpy.ndarray", "numpy._core.multiarray._reconstruct", "numpy._core.numeric._frombuffer")
        if f"{module}.{name}" in (*arrays, "_codecs.encode"):
            return super().find_class(module, name)
        if (module, name) == ("numpy", "dtype"):
            return _number_type
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which no CIFAR file does")


def _number_type(*arguments: Any) -> np.dtype:
    kind = np.dtype(arguments[0], copy=True)
    if kind.kind not in "iu":
        raise pickle.UnpicklingError(f"it holds an array of {kind}, which no CIFAR file does")
    return kind


def _unpickle(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        return {_text(name): value for name, value in dict(_ArraysOnly(stream, encoding="latin1").load()).items()}


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def read_tiny_imagenet(path: Path, settings: DataSettings) -> Catalogue | None:
    """The whole set, or its train or val folder. The test images have no labels, so val is the test set."""
    root = path.parent if path.name in ("train", "val") else path
    if not (first_existing(root, "wnids.txt") and first_existing(root, "words.txt")):
        return None
    lines = (line.partition("\t") for line in (root / "words.txt").read_text(encoding="utf-8").splitlines())
    words = {wnid: synonyms.partition(",")[0].strip() for wnid, _, synonyms in lines}
    words = {wnid: words.get(wnid, wnid) for wnid, *_ in fields_of(root / "wnids.txt")}
    uses = Counter(word.lower() for word in words.values())
    classes = {wnid: word if uses[word.lower()] == 1 else f"{word} {wnid}" for wnid, word in words.items()}
    parts = []
    for folder, split in {root / "train": "train", root / "val": "test"}.items():
        if folder.is_dir() and path in (root, folder):
            notes = first_existing(folder, "val_annotations.txt")
            listed = {line[0]: line[1] for line in fields_of(notes)} if notes else {}
            rows = scan(folder.resolve())
            wnids = (listed.get(name.rpartition("/")[2], name.partition("/")[0]) for name in rows["name"])
            labels = pl.Series([classes.get(wnid) for wnid in wnids], dtype=pl.String)
            parts.append(
                Catalogue("", rows.with_columns(label=labels, split=pl.lit(split if path == root else None, pl.String)))
            )
    return combined("Tiny ImageNet", parts)
