"""RAF-DB, AffectNet and CelebA."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from xxhash import xxh3_64_hexdigest

from fewlabel.data.catalogue import Catalogue, file_rows
from fewlabel.data.readers.folder_scan import scan
from fewlabel.data.readers.label_tables import read_label_table
from fewlabel.data.readers.published.common import combined, fields_of, first_existing, named
from fewlabel.data.readers.tables import read_grid
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.array_cache import remembered
from fewlabel.runtime.progress import say

RAF_CLASSES = ("surprise", "fear", "disgust", "happiness", "sadness", "anger", "neutral")
RAF_NUMBERS = {str(number): name for number, name in enumerate(RAF_CLASSES, 1)}
_AFFECTNET_CLASSES = ("neutral", "happiness", "sadness", "surprise", "fear", "disgust", "anger", "contempt")
_RAF_LIST = "list_patition_label.txt"  # the publisher's spelling
_AFFECTNET_LISTS = "Manually_Annotated_file_lists"
_AFFECTNET_IMAGES = ("Manually_Annotated_Images", "Manually_Annotated/Manually_Annotated_Images", "images")


def read_rafdb(path: Path, settings: DataSettings) -> Catalogue | None:
    file = first_existing(path, f"EmoLabel/{_RAF_LIST}", _RAF_LIST, f"basic/EmoLabel/{_RAF_LIST}") or path
    if file.name != _RAF_LIST:
        return None
    root = file.parent.parent if file.parent.name == "EmoLabel" else file.parent
    lines = fields_of(file)
    if any(int(number) > len(RAF_CLASSES) for _, number in lines):
        raise FewlabelError(f"{file} has labels above 7, so it is RAF-DB's compound subset. Only 'basic' is read.")
    either = [name.replace(".jpg", f"{suffix}.jpg") for name, _ in lines[:100] for suffix in ("", "_aligned")]
    folder = _image_folder("RAF-DB", root, settings, either, "Image/aligned", "aligned", "Image/original", "original")
    suffix = "_aligned" if any((folder / name).exists() for name in either[1::2]) else ""
    names = [name.replace(".jpg", f"{suffix}.jpg") for name, _ in lines]
    labels = named((number for _, number in lines), RAF_CLASSES, first=1)
    splits = ["test" if name.startswith("test") else "train" for name in names]
    return Catalogue(
        "RAF-DB", file_rows([str(folder / name) for name in names], name=names, label=labels, split=splits)
    )


def read_rafdb_table(path: Path, settings: DataSettings) -> Catalogue | None:
    """``train_labels.csv`` or ``test_labels.csv`` of the Kaggle repack, whose images lie in ``DATASET/train/1/``."""
    if path.name not in ("train_labels.csv", "test_labels.csv") or not path.is_file():
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        if not re.match(r"image,label\s+(train|test)_\d+_aligned\.jpg,[1-7]\s", text.read(100)):
            return None
    found = read_label_table(path, settings, labels_needed=True)
    return Catalogue("RAF-DB", found.rows.with_columns(pl.col("label").replace(RAF_NUMBERS)))


def read_affectnet_tables(path: Path, settings: DataSettings) -> Catalogue | None:
    """The first release. It has no test set, so its validation set is ours, as in the papers."""
    lists = first_existing(path, _AFFECTNET_LISTS) or path
    files = {lists / "training.csv": "train", lists / "validation.csv": "test"} if path.is_dir() else {path: ""}
    parts = []
    for file, split in files.items():
        if not _is_affectnet_table(file):
            continue
        root = file.parent.parent if file.parent.name == _AFFECTNET_LISTS else file.parent
        lines = [line for line in read_grid(file, ",") if line[6].strip().isdecimal()]  # there may be a header, or none
        lines = [line for line in lines if int(line[6]) < len(_AFFECTNET_CLASSES)]  # not none, uncertain or no face
        names = [line[0] for line in lines]
        folder = _image_folder("AffectNet", root, settings, names, *_AFFECTNET_IMAGES)
        rows = file_rows(
            [f"{folder}/{name}" for name in names],
            name=names,
            label=named((line[6] for line in lines), _AFFECTNET_CLASSES),
            label_source="model" if file.name.lower().startswith("automatically") else "given",
            split=split or None,
        )
        parts.append(Catalogue("", rows))
    return combined("AffectNet", parts)


def _is_affectnet_table(file: Path) -> bool:
    if file.suffix != ".csv" or not file.is_file():
        return False
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        cells = text.readline(10_000).split(",")
    return len(cells) == 9 and (cells[0] == "subDirectory_filePath" or cells[5].count(";") > 100)


def read_affectnet_arrays(path: Path, settings: DataSettings) -> Catalogue | None:
    """The eight-class release, or one of its two folders."""
    parts = []
    for folder, split in {path: None, path / "train_set": "train", path / "val_set": "test"}.items():
        folder = first_existing(folder, folder.name) or folder
        notes = first_existing(folder, "annotations")
        if notes and first_existing(folder, "images") and next(notes.glob("*_exp.npy"), None):
            rows = scan((folder / "images").resolve())
            files = [f"{notes}/{name.rpartition('.')[0]}_exp.npy" for name in rows["name"]]
            numbers = _expression_numbers(files)
            known = (numbers >= 0) & (numbers < len(_AFFECTNET_CLASSES))
            labels = pl.Series(named(numbers[known], _AFFECTNET_CLASSES), dtype=pl.String)
            parts.append(Catalogue("", rows.filter(known).with_columns(label=labels, split=pl.lit(split, pl.String))))
    return combined("AffectNet", parts)


def _expression_numbers(files: list[str]) -> np.ndarray:
    """The number in each file, or -1 if it is missing. Opening 290,000 files is slow, so the answer is kept."""
    stamps = file_rows(files)["stamp"].to_numpy()

    def read() -> np.ndarray:
        values = (
            np.load(file, allow_pickle=False).item() if stamp else -1 for file, stamp in zip(files, stamps, strict=True)
        )
        return np.array([int(value) for value in values], np.int64)

    return remembered(f"affectnet-{xxh3_64_hexdigest(stamps.tobytes())}", read)


def read_celeba(path: Path, settings: DataSettings) -> Catalogue | None:
    """The classes are one attribute, ``Smiling`` unless ``label_column`` names another, and its absence."""
    partition = first_existing(
        path, "list_eval_partition.txt", "list_eval_partition.csv", "Eval/list_eval_partition.txt"
    )
    if partition is None:
        return None
    lines = [line for line in fields_of(partition) if line[1].isdecimal()]
    names = [line[0] for line in lines]
    folder = _image_folder("CelebA", path, settings, names, "img_align_celeba", "Img/img_align_celeba")
    splits = named((line[1] for line in lines), ("train", "validation", "test"))
    people: dict[str, str] = {}
    if file := first_existing(path, "identity_CelebA.txt", "Anno/identity_CelebA.txt"):
        people = {name: f"celeba-{person}" for name, person in fields_of(file)}
    labels: dict[str, str] = {}
    if file := first_existing(path, "list_attr_celeba.txt", "list_attr_celeba.csv", "Anno/list_attr_celeba.txt"):
        labels = _attribute(file, settings.label_column or "Smiling")
    columns = {"label": [labels.get(name) for name in names], "subject": [people.get(name) for name in names]}
    return Catalogue("CelebA", file_rows([f"{folder}/{name}" for name in names], name=names, split=splits, **columns))


def _attribute(file: Path, attribute: str) -> dict[str, str]:
    header, *lines = (line for line in fields_of(file) if len(line) > 1)  # the first line may be a row count
    known = [name.lower() for name in header if name != "image_id"]
    if attribute.lower() not in known:
        raise FewlabelError(f"CelebA has no attribute '{attribute}'. label_column can be: {', '.join(known)}.")
    column, word = known.index(attribute.lower()) + 1, attribute.lower().replace("_", " ")
    return {line[0]: word if line[column] == "1" else f"not {word}" for line in lines}


def _image_folder(data_set: str, root: Path, settings: DataSettings, names: list[str], *places: str) -> Path:
    """The first folder that holds any of the first ``names``: ``--images``, then ``places``."""

    def search(*folders: Path) -> Path | None:
        nested = (inner for folder in folders for inner in (folder, folder / folder.name))  # as "Extract All" leaves it
        return next((folder for folder in nested if any((folder / name).is_file() for name in names[:200])), None)

    if settings.images is not None:
        given = Path(settings.images).expanduser().resolve()
        if folder := search(given, *(given / place for place in places)):
            return folder
    if (folder := search(*(root / place for place in places))) is None:
        looked = f"{root / places[0]}" + (f" or in {settings.images}" if settings.images else "")
        raise FewlabelError(
            f"{root} has the labels of {data_set}, but its images are not in {looked}. "
            "Unpack them there, or name their folder with --images."
        )
    if settings.images is not None:  # which may be meant for another source
        say(f"{settings.images} holds no images of {data_set}, so they are taken from {folder}.")
    return folder
