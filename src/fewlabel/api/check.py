"""``check`` and ``methods``."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import naming_memory
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.files import PathLike, guarded

if TYPE_CHECKING:
    from fewlabel.data.listing import Source, Sources
    from fewlabel.data.settings import DataSettings

_CHECKED_SIDE = 64  # enough to tell any two pictures apart


@naming_memory()
@within_limit()
def check(
    labelled: Source | Sequence[Source],
    *,
    unlabelled: Source | Sequence[Source] | None = None,
    validation: Source | None = None,
    test: Source | None = None,
    out: PathLike | None = None,
    seed: int = 0,
    **settings: Any,
) -> dict[str, Any]:
    """Look for what would spoil a result.

    Returns ``classes``, ``class_counts`` (of labelled images), ``counts``, ``image_folders`` (where each table's paths
    led), ``findings`` and ``excluded``.
    ``out`` names a CSV file for the list of the images that a run would leave out.
    """
    from fewlabel.data.listing import list_sources
    from fewlabel.data.settings import DataSettings
    from fewlabel.runs.sources import as_sources
    from fewlabel.runtime.memo import sharing
    from fewlabel.runtime.validation import validated

    (reading,) = validated({key: value for key, value in settings.items() if value is not None}, [DataSettings])
    sources = as_sources(labelled, unlabelled, validation, test)
    with sharing({}):  # so that no source is read twice
        listing, folders = list_sources(sources, reading, seed), _image_folders(sources, reading)
    with nullcontext() if out is None else guarded(Path(out), listing.paths):
        data = listing.load(min(listing.natural_side, _CHECKED_SIDE))
        if out is not None:
            data.write_excluded(Path(out))
    parts = {"labelled": data.labelled, "unlabelled": data.pool, "validation": data.validation, "test": data.test}
    return {
        "classes": data.classes,
        "class_counts": {name: int((data.labelled.labels == n).sum()) for n, name in enumerate(data.classes)},
        "counts": {role: len(part) for role, part in parts.items()} | {"excluded": len(data.excluded)},
        "image_folders": folders,
        "findings": data.findings,
        "excluded": [{"path": key, "role": role, "reason": reason} for key, role, reason in data.excluded],
    }


def _image_folders(sources: Sources, settings: DataSettings) -> dict[str, str]:
    from fewlabel.data.readers.sources import open_source, path_of

    named = [(source, True) for source in (*sources.labelled, sources.validation, sources.test)]
    named += [(source, False) for source in sources.unlabelled]
    opened = [
        open_source(source, settings, needed) for source, needed in named if source is not None and path_of(source)
    ]
    tables = {path: facts for found in opened for path, facts in found.tables.items()}
    return {str(path): facts.image_folder for path, facts in tables.items() if facts.image_folder}


def methods() -> list[dict[str, Any]]:
    """Every built-in method: its ``name``, ``summary``, and ``settings`` with their defaults."""
    from fewlabel.algorithms.registry import METHODS, SOLVED

    return [
        {
            "name": name,
            "summary": method.summary,
            "settings": {
                key: {"default": field.default, "description": field.description}
                for key, field in method.Settings.model_fields.items()
            },
        }
        for name, method in (METHODS | SOLVED).items()
    ]
