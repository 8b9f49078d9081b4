"""What a folder's layout says about labels and splits."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

import polars as pl

from fewlabel.data.catalogue import IS_VIDEO, SPLIT_WORDS, VIDEO_ENDINGS, Catalogue, file_rows
from fewlabel.data.labels.names import UNLABELLED, plain_name
from fewlabel.data.readers import name_patterns
from fewlabel.data.readers.folder_scan import ARCHIVE_ENDINGS, as_unicode, scan
from fewlabel.data.readers.folder_tables import FolderTable, has_classes, readings_of, tables_among
from fewlabel.data.readers.label_tables import read_label_table
from fewlabel.data.readers.published.by_file_name import refine
from fewlabel.data.readers.skipped_files import with_passed_over
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.shell import command

_MADE_BY = r"(?:^|/)(model|asked)-labelled-[^/]*$"  # how the class folders that we write keep a label's source


class _Ambiguous(FewlabelError):
    """The layout can be read two ways."""


def read_folder(root: Path, settings: DataSettings, labels_needed: bool) -> Catalogue:
    """Without ``labels_needed`` every image is taken, and a layout that leaves doubt just gives no labels."""
    others: list[str] = []
    rows = scan(root, others)
    tables = tables_among(root, others)
    # Beside pictures, videos are often what those were cut from, or a phone's live photos. So they must be asked for.
    if settings.fps is not None or (rows.is_empty() and not _lists_pictures(root, tables, others, settings)):
        rows, others = _with_videos(root, rows, others)
    if rows.is_empty():
        return _table_alone(root, tables, others, settings, labels_needed)
    if rows["name"].str.contains("-labelled-", literal=True).any():
        rows = rows.with_columns(label_source=pl.col("name").str.extract(_MADE_BY).fill_null("given"))
    found = None if settings.name_pattern is None else _by_pattern(rows, settings.name_pattern)
    try:
        found = found or refine(rows, lambda: _by_layout(root, rows, tables, settings, labels_needed))
    except _Ambiguous:
        if labels_needed:
            raise
        found = Catalogue("loose images", rows)
    return with_passed_over(found, root, rows["name"], others)


def _with_videos(root: Path, rows: pl.DataFrame, others: list[str]) -> tuple[pl.DataFrame, list[str]]:
    """A row for each video among ``others`` too, and the files that are then left."""
    names = as_unicode([name for name in others if name.lower().endswith(VIDEO_ENDINGS)])
    videos = file_rows([str(root / name) for name in names], name=names)
    return pl.concat([rows, videos]).sort("name"), [name for name in others if not name.lower().endswith(VIDEO_ENDINGS)]


def _lists_pictures(root: Path, tables: list[Path], others: list[str], settings: DataSettings) -> bool:
    """Whether a folder with videos and no pictures stands for its one table, whose pictures lie elsewhere."""
    if any(name.lower().endswith(VIDEO_ENDINGS) for name in others):
        with suppress(FewlabelError):
            rows = _table_alone(root, tables, others, settings, labels_needed=False).rows
            return not rows.filter(pl.col("stamp") != 0, ~IS_VIDEO).is_empty() and rows.filter(IS_VIDEO).is_empty()
    return False


def _table_alone(
    root: Path, tables: list[Path], others: list[str], settings: DataSettings, labels_needed: bool
) -> Catalogue:
    if len(own := [table for table in tables if table.parent == root]) == 1:
        return read_label_table(own[0], settings, labels_needed)
    hint = f" To read a table, name it: {', '.join(map(str, tables[:5]))}." if tables else ""
    if archives := sorted(name for name in others if name.lower().endswith(ARCHIVE_ENDINGS)):
        hint += f" If they are in {archives[0]}, unpack it."
    raise FewlabelError(f"There are no images in {root}.{hint}")


def _by_pattern(rows: pl.DataFrame, pattern: str) -> Catalogue | None:
    labels = name_patterns.extract(rows["name"], pattern, "label")
    if labels.is_null().all():
        return None
    top = pl.col("name").str.extract("^([^/]*)/").str.to_lowercase()
    rows = rows.with_columns(label=labels, split=top.replace_strict(SPLIT_WORDS, default=None, return_dtype=pl.String))
    if name_patterns.has_field(pattern, "subject"):
        rows = rows.with_columns(subject=name_patterns.extract(rows["name"], pattern, "subject"))
    if rows["split"].has_nulls():
        rows = rows.with_columns(split=pl.lit(None, pl.String))
    return Catalogue("images labelled by file name", rows)


def _by_layout(
    root: Path, rows: pl.DataFrame, tables: list[Path], settings: DataSettings, labels_needed: bool
) -> Catalogue:
    """The layout is worked out on the folders alone, then joined to the images."""
    rows = rows.with_columns(folder=pl.col("name").str.extract(r"(?s)^(.*)/").fill_null(""))
    folders: dict[str, list[str]] = {name: name.split("/") if name else [] for name in sorted(rows["folder"].unique())}
    named = root
    while len(_tops(folders)) == 1 and min(map(len, folders.values())) > 1:  # as left by unpacking an archive
        root = root / _tops(folders)[0]
        folders = {name: parts[1:] for name, parts in folders.items()}
    tables = [table for table in tables if root.is_relative_to(table.parent.parent) and settings.class_level is None]

    if (splits := _splits(folders, settings)) is None:
        advice = _name_the_parts(root, _tops(folders), rows, tables, settings) if labels_needed else ""
        raise _Ambiguous(f"{root} can be read two ways: {advice}")
    labels: dict[str, str] = {}
    for top in _tops(folders) if splits else [""]:
        inside = {name: parts[bool(top) :] for name, parts in folders.items() if not top or parts[:1] == [top]}
        if top.lower() not in UNLABELLED:
            labels |= _classes(root / top, inside, settings)
    if (splits or not labels_needed) and len(set(labels.values())) == 1:  # a folder such as images/ is no class
        labels = {}
    rows = rows.with_columns(
        label=pl.col("folder").replace_strict(labels, default=None, return_dtype=pl.String),
        split=pl.col("folder").replace_strict(splits, default="train" if splits else None, return_dtype=pl.String),
    ).drop("folder")

    form = "class folders" if labels else "loose images"
    found = Catalogue(f"splits of {form}" if splits else form, rows)
    tops = {root / top for top in _tops(folders)}
    if splits:
        own = [table for table in tables if table.parent in tops and table.parent.name.lower() not in UNLABELLED]
        found = _with_split_tables(named, found, own, settings, labels_needed)
    if splits or has_classes(rows):
        tables = [table for table in tables if table.parent not in tops]
    return _with_table(named, found, tables, settings) if labels_needed else found


def _tops(folders: dict[str, list[str]]) -> list[str]:
    return sorted({parts[0] for parts in folders.values() if parts})


def _splits(folders: dict[str, list[str]], settings: DataSettings) -> dict[str, str] | None:
    """The split of each folder, if the top folders are splits. None if only some of them are."""
    named, others = _split_names(_tops(folders))
    if named and not others:
        return {name: SPLIT_WORDS[parts[0].lower()] for name, parts in folders.items() if parts}
    flat = all(len(parts) == 1 for parts in folders.values() if parts and parts[0] in named)
    if not named or settings.class_level is not None or (flat and [top.lower() for top in named] == ["train"]):
        return {}  # trains are a class in CIFAR-100, and in any set of vehicles
    return None


def _split_names(tops: list[str]) -> tuple[list[str], list[str]]:
    """The folders that are named like splits, and the others. A pool's folder is neither."""
    tops = [top for top in tops if top.lower() not in UNLABELLED]
    return [top for top in tops if top.lower() in SPLIT_WORDS], [top for top in tops if top.lower() not in SPLIT_WORDS]


def _name_the_parts(root: Path, tops: list[str], rows: pl.DataFrame, tables: list[Path], settings: DataSettings) -> str:
    """Advice for a folder of which only a part looks like splits. It proposes only the parts that do have labels."""
    named, others = _split_names(tops)
    doubt = f"{named[0]}/ looks like a split, but {others[0]}/ does not. "
    doubt += "If every folder is a class, add --set class_level=1. Otherwise name"
    held_out = {SPLIT_WORDS[top.lower()]: top for top in named if SPLIT_WORDS[top.lower()] != "train"}
    readings, faults = readings_of(
        [one for one in tables if one.parent.name not in held_out.values()], root, rows, settings
    )
    choices: Iterable[tuple[list[object], set[str]]] = chain(
        (([*reading.arguments], set(reading.found.rows["label"])) for reading in readings),
        (([root / top], _classes_in(root / top, settings)) for top in named + others if top not in held_out.values()),
    )
    words, classes = next(((words, classes) for words, classes in choices if classes), ([], set()))
    if not words:
        return " ".join([f"{doubt} the table or the class folders that hold the labels.", *map(str, faults[:1])])
    for role, top in held_out.items():
        if (found := _classes_in(root / top, settings)) and found <= classes:
            words += [f"--{role}", root / top]
    return f"{doubt} the parts, as in: {_train_command(*words)}"


def _classes_in(folder: Path, settings: DataSettings) -> set[str]:
    try:
        rows = read_folder(folder.resolve(), settings, labels_needed=True).rows
    except FewlabelError:
        return set()
    return set(rows["label"].drop_nulls()) if has_classes(rows) else set()


def _classes(root: Path, folders: dict[str, list[str]], settings: DataSettings) -> dict[str, str]:
    """The class of each folder. An image outside every class folder has none."""
    folders = {name: parts for name, parts in folders.items() if parts and parts[0].lower() not in UNLABELLED}
    level = settings.class_level
    if level is None:
        pairs = {(parts[0], plain_name(parts[1])) for parts in folders.values() if len(parts) > 1}
        inner = sorted({name for _, name in pairs})
        if 1 < len(inner) < len(pairs):
            name, parts = next((name, parts) for name, parts in folders.items() if len(parts) > 1)
            example, above = "/".join(parts[:2]), name.count("/") + 1 - len(parts)
            who = "{subject}/*/*" if max(map(len, folders.values())) == 2 else f"^{'[^/]+/' * above}([^/]+)/"
            raise _Ambiguous(
                f"{root} can be read two ways: in {example}/, either folder could be the class. For class/anything/, "
                f"add --set class_level=1. For person/class/, add {command('--set', 'class_level=2', '--subject', who)}"
            )
    if level is None or level > max(map(len, folders.values()), default=0):  # it was meant for a deeper source
        level = 1
    return {name: parts[level - 1] for name, parts in folders.items() if len(parts) >= level}


def _with_table(root: Path, found: Catalogue, tables: list[Path], settings: DataSettings) -> Catalogue:
    """Weigh the folders' labels against those of tables that lie beside them. Stray tables are passed over."""
    readings, faults = readings_of(tables, root, found.rows, settings)
    if not readings:
        if faults and not has_classes(found.rows):
            raise faults[0]
        return found
    if has_classes(found.rows) or len(readings) > 1 or found.rows["split"].is_not_null().any():
        raise _contradiction(root, found.rows, readings)
    return replace(readings[0].completed(found.rows), form=f"{readings[0].name}, {readings[0].found.form}")


def _with_split_tables(
    root: Path, found: Catalogue, tables: list[Path], settings: DataSettings, labels_needed: bool
) -> Catalogue:
    """A table in a split's folder labels that split, as ``train/metadata.csv`` does."""
    parts = {}
    for folder in sorted({table.parent for table in tables}):
        rows = found.rows.filter(pl.col("name").str.starts_with(f"{folder.relative_to(root).as_posix()}/"))
        readings, faults = readings_of([table for table in tables if table.parent == folder], folder, rows, settings)
        if len(readings) == 1 and not has_classes(rows):
            part = readings[0].completed(rows)
            parts[f"{folder.name}/{readings[0].name}"] = replace(
                part, rows=part.rows.with_columns(split=pl.lit(rows["split"][0]))
            )
        elif readings and labels_needed:
            raise _contradiction(root, rows, readings)
        elif faults and labels_needed and not has_classes(found.rows):
            raise faults[0]
    if not parts:
        return found
    listed = pl.concat(part.rows for part in parts.values())
    if labels_needed:
        rows = pl.concat([listed, found.rows.join(listed, on="key", how="anti", maintain_order="left")])
    else:  # each image once, and none that only a table names
        rows = found.rows.update(listed.select("key", "label", "label_source").unique("key", keep="none"), on="key")
    return Catalogue(
        f"splits labelled by {', '.join(parts)}",
        rows,
        tables={path: facts for part in parts.values() for path, facts in part.tables.items()},
        findings=[finding for part in parts.values() for finding in part.findings],
    )


def _contradiction(root: Path, rows: pl.DataFrame, readings: Sequence[FolderTable]) -> _Ambiguous:
    names = " and ".join(reading.name for reading in readings)
    advice = (
        " For the folders' labels, add --set class_level=1."
        if has_classes(rows) and rows["row"].is_null().all()
        else ""
    )
    return _Ambiguous(
        f"{root} can be read two ways: its folders and {names} say different things.{advice} For the labels in "
        f"{readings[0].name}, run: {_train_command(*readings[0].arguments)}"
    )


def _train_command(*arguments: object) -> str:
    names = (f"run{number}" if number > 1 else "run" for number in count(1))
    out = next(name for name in names if not Path(name).exists())
    return command("fewlabel", "train", *arguments, "--out", out)
