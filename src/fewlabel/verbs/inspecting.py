"""``check`` and ``methods``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewlabel.data.listing import Source


def check(
    labelled: Source | Sequence[Source],
    *,
    unlabelled: Source | Sequence[Source] | None = None,
    validation: Source | None = None,
    test: Source | None = None,
    out: str | Path | None = None,
    seed: int = 0,
    **settings: Any,
) -> dict[str, Any]:
    """Look for what would spoil a result. Returns ``classes``, ``counts``, ``findings`` and ``excluded``.

    ``out`` names a new CSV file for the list of the images that a run would leave out.
    """
    from fewlabel.data.check import checked_data
    from fewlabel.data.settings import DataSettings
    from fewlabel.errors import FewlabelError
    from fewlabel.options import as_sources, validated

    if out is not None and Path(out).exists():
        raise FewlabelError(f"{out} exists already. Name a new file with --out.")
    (reading,) = validated({key: value for key, value in settings.items() if value is not None}, [DataSettings])
    data = checked_data(as_sources(labelled, unlabelled, validation, test), reading, seed)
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
