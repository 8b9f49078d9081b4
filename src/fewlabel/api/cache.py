"""``cache``."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from fewlabel.api.study import located
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.runtime.cache_files import (
    PARTS,
    SOURCE_NOTE,
    cached_files,
    delete,
    downloaded_files,
    shard_of,
    size_limit,
)
from fewlabel.runtime.files import PathLike, cache_root


@naming_memory()
def cache(action: str = "show", target: PathLike | None = None, *, scale: str | None = None) -> dict[str, Any]:
    """``show`` the cache, ``clear`` all of it or one source's part, or ``download`` what a backbone or study needs.

    They return the ``bytes`` held, the bytes ``freed`` and the ``files`` that are now at hand.
    """
    if action == "download" and target is not None:
        return {"files": [str(file) for file in _download(os.fspath(target), scale)]}
    if action == "clear" and scale is None:
        return {"freed": _clear_all() if target is None else _clear_source(os.fspath(target))}
    if action == "show" and target is None and scale is None:
        return _show()
    raise FewlabelError("The cache's actions are: show, clear [SOURCE], and download BACKBONE|STUDY.")


def _show() -> dict[str, Any]:
    files = {part: cached_files(part) for part in PARTS} | {"datasets": downloaded_files()}
    sources: dict[str, int] = {}
    for file in files["images"]:
        note = file.path.parents[1] / SOURCE_NOTE
        name = note.read_text(encoding="utf-8") if note.exists() else "(unnamed)"
        sources[name] = sources.get(name, 0) + file.size
    parts = {part: sum(file.size for file in found) for part, found in files.items()}
    total = sum(parts.values())
    return {"folder": str(cache_root()), "bytes": total, "limit": size_limit(), "parts": parts, "sources": sources}


def _clear_all() -> int:
    """The empty receipts of files that we wrote elsewhere stay: without them we could not replace those files."""
    from fewlabel.runtime.progress import counted, say

    freed = sum(delete(cached_files(part)) for part in PARTS) + delete(downloaded := downloaded_files())
    data_sets = cache_root() / "datasets"
    for folder in sorted({folder for file in downloaded for folder in file.path.parents}, reverse=True):
        if data_sets in folder.parents:
            with suppress(OSError):
                folder.rmdir()
    _remove_empty_folders()
    if left := sum(len(cached_files(part)) for part in PARTS):
        say(counted(left, "{n} file{|s} in the cache {is|are} read-only or in use, and {was|were} not deleted."))
    return freed


def _clear_source(source: str) -> int:
    """Its decoded images, and every shard of features that holds one of them. The source itself may be gone."""
    import numpy as np

    from fewlabel.data.pixels.store import source_folder, stored_hashes

    path = Path(source).expanduser()
    if not path.exists() and (named := cache_root() / "datasets" / source).is_dir():
        path = named
    home = source_folder(str(path.resolve()))
    if not (ours := [file for file in cached_files("images") if home in file.path.parents]):
        raise FewlabelError(f"The cache holds nothing of {source}. 'fewlabel cache show' lists its sources.")
    hashes, features, shards = stored_hashes(path), cached_files("features"), set()
    for file in (file for file in features if file.path.name.endswith(".hashes.npy")):
        with suppress(OSError, ValueError, EOFError):
            if np.isin(np.load(file.path), hashes).any():
                shards.add(file.path)
    freed = delete([*(file for file in features if shard_of(file.path) in shards), *ours])
    _remove_empty_folders()
    return freed


def _remove_empty_folders() -> None:
    for part, pattern in ("images", "[0-9a-f]{16}"), ("features", "[0-9a-f]{24}"):
        for folder in (path for path in (cache_root() / part).glob("*") if re.fullmatch(pattern, path.name)):
            for inner in folder.glob("*"):
                with suppress(OSError):
                    inner.rmdir()
            if [path.name for path in folder.glob("*")] == [SOURCE_NOTE]:
                (folder / SOURCE_NOTE).unlink()
            with suppress(OSError):
                folder.rmdir()


def _download(target: str, scale: str | None) -> list[Path]:
    from fewlabel.studies.downloads import backbone_files, study_files
    from fewlabel.studies.grid import expand, placeholders
    from fewlabel.studies.study_file import is_study, read_study

    if not is_study(target):
        if scale is not None:
            raise FewlabelError(f"--scale is for a study, and '{target}' is none.")
        return backbone_files(target)
    study = read_study(target, scale, {})
    anywhere = located(dict.fromkeys(placeholders(study.model_dump()), "."))  # no image is read
    return study_files(expand(study, anywhere, {}).jobs)
