"""From the paths in a table to the files that they mean."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from fewlabel.data.scanning import scan, subfolders
from fewlabel.data.tables import IN_MEMORY
from fewlabel.errors import FewlabelError

_SAMPLE = 40
_MOST_FOLDERS = 300


def locate(cells: Sequence[str], table: Path, images: str | None) -> list[str]:
    """An absolute path for each cell. One rule must fit the whole table, so a missing file is never swapped."""
    paths = [cell.strip().replace("\\", "/") for cell in cells]
    distinct = [path for path in dict.fromkeys(paths) if not path.startswith(IN_MEMORY)]
    if not distinct:
        return paths
    sample = distinct[:: max(1, len(distinct) // _SAMPLE)]
    if images is not None and not Path(images).expanduser().is_dir():
        raise FewlabelError(f"--images names {images}, which is not a folder.")
    given = [] if images is None else [Path(images).expanduser().resolve()]

    for cut in range(max(path.count("/") for path in sample) + 1):  # leading folders, from another machine, to drop
        tails = [_tail(path, cut) for path in sample]
        for folders in _places(table, given):
            hits = {folder: sum(_exists(folder, tail) for tail in tails) for folder in folders}
            best = [folder for folder, count in hits.items() if count > max(hits.values()) / 2]
            if len(best) > 1:
                listed = " and ".join(map(str, best[:4]))
                raise FewlabelError(f"The paths in {table} fit {listed}. Say which with --images {best[0]}.")
            # A few stray hits lose to a search by name, which copes with images sorted into several folders.
            if best and (hits[best[0]] > len(sample) / 2 or (not cut and best[0] in (*given, table.parent))):
                return [_join(best[0], cell, _tail(path, cut)) for cell, path in zip(cells, paths, strict=True)]
    return _by_name(paths, table, [*given, table.parent][0])


def _places(table: Path, given: list[Path]) -> Iterator[list[Path]]:
    """Where the paths may start, likeliest first. Folders that are yielded together are equally likely."""
    yield from ([folder] for folder in (*given, table.parent))
    if not given:
        children = subfolders(table.parent)[:_MOST_FOLDERS]
        yield children
        yield [table.parent.parent, *subfolders(table.parent.parent)[:_MOST_FOLDERS]]


def _tail(path: str, cut: int) -> str:
    return path.split("/", cut)[-1]


def _exists(folder: Path, path: str) -> bool:
    whole = f"{folder / path}"
    return os.path.isfile(whole) or ("#" in path and os.path.exists(whole.rpartition("#")[0]))  # noqa: PTH110, PTH113


def _join(folder: Path, cell: str, path: str) -> str:
    if path.startswith(IN_MEMORY):
        return path
    spellings = [path]
    if cell != path or not path.isascii():  # a real backslash or space in a name, or accents as macOS spells them
        spellings += [cell, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
        path = next((spelling for spelling in spellings if _exists(folder, spelling)), path)
    return os.path.join(folder, path)  # noqa: PTH118 - pathlib is slow on a million rows


def _by_name(paths: list[str], table: Path, folder: Path) -> list[str]:
    """Match by file name alone, at any depth, whatever the case and with or without the extension."""
    files: dict[str, list[str]] = {}
    for key in scan(folder)["key"]:
        name = PurePosixPath(_comparable(Path(key).name))
        for spelling in {name.name, name.stem}:
            files.setdefault(spelling, []).append(key)
    found = [files.get(_comparable(path.rpartition("/")[2]), []) for path in paths]
    if not any(found):
        raise FewlabelError(
            f"Cannot find the images of {table}, such as '{paths[0]}', in or near {folder}. "
            "Name their folder with --images, or the column of paths with --set path_column=NAME."
        )
    for path, keys in zip(paths, found, strict=True):
        if len(keys) > 1:
            raise FewlabelError(f"'{path}' in {table} fits {keys[0]} and {keys[1]}. Say which folder with --images.")
    return [keys[0] if keys else str(folder / path) for path, keys in zip(paths, found, strict=True)]


def _comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
