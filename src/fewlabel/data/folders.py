"""What a folder's layout says about labels and splits."""

import shlex
from dataclasses import replace
from pathlib import Path

import polars as pl

from fewlabel.data import patterns
from fewlabel.data.catalogue import SPLIT_WORDS, Catalogue
from fewlabel.data.label_tables import read_label_table
from fewlabel.data.names import plain_name
from fewlabel.data.published.by_file_name import refine
from fewlabel.data.scanning import is_clutter, scan
from fewlabel.data.settings import DataSettings
from fewlabel.data.tables import TABLE_ENDINGS
from fewlabel.errors import FewlabelError

_POOL_FOLDERS = ("unlabelled", "unlabeled")
_MADE_BY = r"(?:^|/)(model|asked)-labelled-[^/]*$"  # how the class folders that we write keep a label's source


class _Ambiguous(FewlabelError):
    """The layout can be read two ways."""


def read_folder(root: Path, settings: DataSettings, labels_needed: bool) -> Catalogue:
    """Without ``labels_needed`` every image is taken, and a layout that leaves doubt just gives no labels."""
    rows = scan(root)
    if rows.is_empty():
        return _table_alone(root, settings, labels_needed)
    if rows["name"].str.contains("-labelled-", literal=True).any():
        rows = rows.with_columns(label_source=pl.col("name").str.extract(_MADE_BY).fill_null("given"))
    if settings.name_pattern is not None and (named := _by_pattern(rows, settings.name_pattern)) is not None:
        return named
    try:
        return refine(rows, lambda: _by_layout(root, rows, settings, labels_needed))
    except _Ambiguous:
        if labels_needed:
            raise
        return Catalogue("loose images", rows)


def _table_alone(root: Path, settings: DataSettings, labels_needed: bool) -> Catalogue:
    tables = _tables_in(root)
    if len(tables) != 1:
        hint = f" To read a table, name it: {', '.join(map(str, tables[:5]))}." if tables else ""
        raise FewlabelError(f"There are no images in {root}.{hint}")
    return read_label_table(tables[0], settings, labels_needed)


def _by_pattern(rows: pl.DataFrame, pattern: str) -> Catalogue | None:
    labels = patterns.extract(rows["name"], pattern, "label")
    if labels.is_null().all():
        return None
    top = pl.col("name").str.extract("^([^/]*)/").str.to_lowercase()
    rows = rows.with_columns(label=labels, split=top.replace_strict(SPLIT_WORDS, default=None, return_dtype=pl.String))
    if patterns.has_field(pattern, "subject"):
        rows = rows.with_columns(subject=patterns.extract(rows["name"], pattern, "subject"))
    if rows["split"].has_nulls():
        rows = rows.with_columns(split=pl.lit(None, pl.String))
    return Catalogue("images labelled by file name", rows)


def _by_layout(root: Path, rows: pl.DataFrame, settings: DataSettings, labels_needed: bool) -> Catalogue:
    """The layout is worked out on the folders alone, then joined to the images."""
    rows = rows.with_columns(folder=pl.col("name").str.extract(r"(?s)^(.*)/").fill_null(""))
    folders: dict[str, list[str]] = {name: name.split("/") if name else [] for name in sorted(rows["folder"].unique())}
    tables = _tables_in(root)
    while len(_tops(folders)) == 1 and min(map(len, folders.values())) > 1:  # as left by unpacking an archive
        root = root / _tops(folders)[0]
        tables += _tables_in(root)
        folders = {name: parts[1:] for name, parts in folders.items()}

    splits = _splits(root, folders, tables, settings)
    labels: dict[str, str] = {}
    for top in _tops(folders) if splits else [""]:
        inside = {name: parts[bool(top) :] for name, parts in folders.items() if not top or parts[:1] == [top]}
        if top.lower() not in _POOL_FOLDERS:
            labels |= _classes(root / top, inside, settings)
    if (splits or not labels_needed) and len(set(labels.values())) == 1:  # a folder such as images/ is no class
        labels = {}
    rows = rows.with_columns(
        label=pl.col("folder").replace_strict(labels, default=None, return_dtype=pl.String),
        split=pl.col("folder").replace_strict(splits, default="train" if splits else None, return_dtype=pl.String),
    ).drop("folder")

    form = "class folders" if labels else "loose images"
    found = Catalogue(f"splits of {form}" if splits else form, rows)
    return _with_table(root, found, tables, settings) if labels_needed and settings.class_level is None else found


def _tops(folders: dict[str, list[str]]) -> list[str]:
    return sorted({parts[0] for parts in folders.values() if parts})


def _splits(root: Path, folders: dict[str, list[str]], tables: list[Path], settings: DataSettings) -> dict[str, str]:
    """The split of each folder, if the top folders are splits."""
    tops = _tops(folders)
    named = [top for top in tops if top.lower() in SPLIT_WORDS and top.lower() not in _POOL_FOLDERS]
    others = [top for top in tops if top.lower() not in SPLIT_WORDS]
    if named and not others:
        return {name: SPLIT_WORDS[parts[0].lower()] for name, parts in folders.items() if parts}
    flat = all(len(parts) == 1 for parts in folders.values() if parts and parts[0] in named)
    if not named or settings.class_level is not None or (flat and [top.lower() for top in named] == ["train"]):
        return {}  # trains are a class in CIFAR-100, and in any set of vehicles
    training = next((top for top in named if SPLIT_WORDS[top.lower()] == "train"), others[0])
    held_out = next((top for top in named if top != training), None)
    test = ["--test", root / held_out] if held_out and not tables else []
    command = _train_command(tables[0] if tables else root / training, *test)
    raise _Ambiguous(
        f"{root} can be read two ways: {named[0]}/ looks like a split, but {others[0]}/ does not. Name the parts, as "
        f"in: {command}. If every folder is a class, add --set class_level=1."
    )


def _classes(root: Path, folders: dict[str, list[str]], settings: DataSettings) -> dict[str, str]:
    """The class of each folder. An image outside every class folder has none."""
    folders = {name: parts for name, parts in folders.items() if parts and parts[0].lower() not in _POOL_FOLDERS}
    level = settings.class_level
    if level is None:
        pairs = {(parts[0], plain_name(parts[1])) for parts in folders.values() if len(parts) > 1}
        inner = sorted({name for _, name in pairs})
        if 1 < len(inner) < len(pairs):
            example = "/".join(next(parts for parts in folders.values() if len(parts) > 1)[:2])
            raise _Ambiguous(
                f"{root} can be read two ways: in {example}/, either folder could be the class. For person/class/, add "
                "--set class_level=2 --subject '{subject}/*/*'. For class/anything/, add --set class_level=1."
            )
    if level is None or level > max(map(len, folders.values()), default=0):  # it was meant for a deeper source
        level = 1
    return {name: parts[level - 1] for name, parts in folders.items() if len(parts) >= level}


def _with_table(root: Path, found: Catalogue, tables: list[Path], settings: DataSettings) -> Catalogue:
    """Weigh the folders' labels against those of tables that lie beside them. Stray tables are passed over."""
    has_classes = found.rows["label"].drop_nulls().n_unique() > 1
    readings, faults = {}, []
    for table in tables:
        try:
            reading = read_label_table(table, settings, labels_needed=True)
        except FewlabelError as fault:
            faults.append(fault)
            continue
        given = reading.rows.filter(pl.col("label").is_not_null(), pl.col("label_source") != "model")
        pairs = given.join(found.rows.select("key", folder="label"), on="key").select("label", "folder").unique()
        one_to_one = len(pairs) == pairs["label"].n_unique() == pairs["folder"].n_unique()
        if len(pairs) and not (has_classes and one_to_one):
            readings[table] = reading
    if not readings:
        if len(faults) == len(tables) == 1 and not has_classes and tables[0].suffix.lower() != ".txt":
            raise faults[0]
        return found
    table, reading = next(iter(readings.items()))
    if has_classes or len(readings) > 1 or found.rows["split"].is_not_null().any():
        raise _Ambiguous(
            f"{root} can be read two ways: its folders and {' and '.join(path.name for path in readings)} say "
            f"different things. For the table's labels, run: {_train_command(table)}. For the folders', add "
            "--set class_level=1."
        )
    unlisted = found.rows.join(reading.rows, on="key", how="anti").with_columns(label=pl.lit(None, pl.String))
    return replace(reading, form=f"{reading.form} ({table.name})", rows=pl.concat([reading.rows, unlisted]))


def _train_command(*arguments: object) -> str:
    return shlex.join(["fewlabel", "train", *map(str, arguments)])


def _tables_in(folder: Path) -> list[Path]:
    names = (path.name for path in folder.iterdir())
    return sorted(folder / name for name in names if name.lower().endswith(TABLE_ENDINGS) and not is_clutter(name))
