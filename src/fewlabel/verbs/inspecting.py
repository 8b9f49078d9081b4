"""``check`` and ``methods``."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.cache_files import within_limit
from fewlabel.files import PathLike, guarded

if TYPE_CHECKING:
    from fewlabel.data.listing import Source

_CHECKED_SIDE = 64  # enough to tell any two pictures apart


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
    """Look for what would spoil a result. Returns ``classes``, ``counts``, ``findings`` and ``excluded``.

    ``out`` names a CSV file for the list of the images that a run would leave out.
    """
    from fewlabel.data.listing import list_sources
    from fewlabel.data.settings import DataSettings
    from fewlabel.options import as_sources, validated

    (reading,) = validated({key: value for key, value in settings.items() if value is not None}, [DataSettings])
    listing = list_sources(as_sources(labelled, unlabelled, validation, test), reading, seed)
    with nullcontext() if out is None else guarded(Path(out), listing.paths):
        data = listing.load(min(listing.natural_side, _CHECKED_SIDE))
        if out is not None:
            data.write_excluded(Path(out))
    parts = {"labelled": data.labelled, "unlabelled": data.pool, "validation": data.validation, "test": data.test}
    return {
        "classes": data.classes,
        "counts": {role: len(part) for role, part in parts.items()} | {"excluded": len(data.excluded)},
        "findings": data.findings,
        "excluded": [{"path": key, "role": role, "reason": reason} for key, role, reason in data.excluded],
    }


def methods() -> list[dict[str, Any]]:
    """Every built-in method: its ``name``, ``summary``, and ``settings`` with their defaults."""
    from fewlabel.algorithms.registry import METHODS

    return [
        {
            "name": name,
            "summary": method.summary,
            "settings": {
                key: {"default": field.default, "description": field.description}
                for key, field in method.Settings.model_fields.items()
            },
        }
        for name, method in METHODS.items()
    ]
