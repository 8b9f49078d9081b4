"""From the paths in a table to the files that they mean."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from fewlabel.data import limits
from fewlabel.data.formats.registry import FORMATS
from fewlabel.data.readers.folder_scan import scan, subfolders
from fewlabel.data.readers.tables import IN_MEMORY
from fewlabel.errors import FewlabelError
from fewlabel.runtime.shell import command

_SAMPLE = 40
_MOST_FOLDERS = 300
_IMAGE_FOLDERS = ("images", "imgs", "img")


class UnsureFolder(FewlabelError):
    """The table's paths fit ``folders``, and only the user can say that one of them is meant."""

    def __init__(self, message: str, folders: Sequence[Path] = ()) -> None:
        super().__init__(message)
        self.folders = folders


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

    own = [[folder] for folder in (*given, table.parent)] + (
        [] if given else [subfolders(table.parent)[:_MOST_FOLDERS]]
    )
    rule = _find_rule(sample, own, table)
    if rule is None and (by_name := _by_name(paths, table, own[0][0])) is not None:
        return by_name
    if rule is None and not given:
        rule = _rule_nearby(sample, table)
    if rule is None:
        raise FewlabelError(
            f"Cannot find the images of {table}, such as '{paths[0][:200]}', in or near {own[0][0]}. "
            "Name their folder with --images, or the column of paths with --set path_column=NAME."
        )
    folder, cut = rule
    if cut and len({_tail(path, cut) for path in distinct}) < len(distinct):
        raise FewlabelError(f"The folders that {table} names are not in {folder}. Say where they are with --images.")
    return [_join(folder, cell, _tail(path, cut)) for cell, path in zip(cells, paths, strict=True)]


def _rule_nearby(sample: list[str], table: Path) -> tuple[Path, int] | None:
    """Files outside the table's folder may just happen to have the same names, so the layout must vouch for them."""
    above = table.parent.parent
    if (rule := _find_rule(sample, [[above, *subfolders(above)[:_MOST_FOLDERS]]], table)) is None:
        return None
    folder, cut = rule
    if (folder == above and (not cut or "/" in _tail(sample[0], cut))) or folder.name.lower() in _IMAGE_FOLDERS:
        return rule
    raise UnsureFolder(
        f"The images of {table} are not in its folder. {folder} has files of the same names, but they may be other "
        f"pictures. If they are the right ones, add {command('--images', folder)}",
        [folder],
    )


def _find_rule(sample: list[str], places: list[list[Path]], table: Path) -> tuple[Path, int] | None:
    """The folder that the paths start from, and how many leading folders, from another machine, they must lose.

    ``places`` come likeliest first, and the folders within one are equally likely.
    """
    for cut in range(min(limits.FOLDER_DEPTH, max(path.count("/") for path in sample)) + 1):
        for folders in filter(None, places):
            hits = {folder: sum(_exists(folder, _tail(path, cut)) for path in sample) for folder in folders}
            best = [folder for folder, count in hits.items() if count > max(hits.values()) / 2]
            # Folders that each hold a part of the images are left to the search by name.
            if not best or (hits[best[0]] <= len(sample) / 2 and (cut or len(folders) > 1)):
                continue
            if len(best) > 1:
                listed, example = " and ".join(map(str, best[:4])), command("--images", best[0])
                raise UnsureFolder(f"The paths in {table} fit {listed}. Say which, as in {example}", best)
            return best[0], cut
    return None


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
        spellings += [cell, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD", "NFKC"))]
        path = next((spelling for spelling in spellings if _exists(folder, spelling)), path)
    return os.path.join(folder, path)  # noqa: PTH118 - pathlib is slow on a million rows


def _by_name(paths: list[str], table: Path, folder: Path) -> list[str] | None:
    """Match by file name alone, at any depth, whatever the case and with or without the extension."""
    files: dict[str, list[str]] = {}
    uploads: dict[tuple[str, str], list[str]] = {}
    for key in scan(folder)["key"]:
        name = PurePosixPath(_comparable(Path(key).name))
        for spelling in {name.name, name.stem}:
            files.setdefault(spelling, []).append(key)
        for tool in FORMATS:
            uploads.setdefault((tool.title, tool.file_key(name.name)), []).append(key)

    def originals(path: str) -> list[str]:
        copies = [(tool.title, _comparable(name)) for tool in FORMATS if (name := tool.upload_key(path))]
        return [key for copy in copies for key in uploads.get(copy, [])]

    found = {path: files.get(_comparable(path.rpartition("/")[2])) or originals(path) for path in paths}
    for path, keys in found.items():
        if len(keys) > 1:
            keys = found[path] = [key for key in keys if _ends_with(key, path)] or keys
        if len(keys) > 1:
            raise FewlabelError(
                f"'{path}' in {table} fits {keys[0]} and {keys[1]}. Write whole paths in the table, or name a folder "
                "with --images in which each name occurs once."
            )
    matched = [keys[0] for keys in found.values() if keys]
    if not matched or len(set(matched)) < len(matched):
        return None
    return [found[path][0] if found[path] else str(folder / path) for path in paths]


def _ends_with(key: str, path: str) -> bool:
    whole = PurePosixPath(_comparable(Path(key).as_posix()))
    return any(str(form).endswith(f"/{_comparable(path)}") for form in (whole, whole.with_suffix("")))


def _comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
