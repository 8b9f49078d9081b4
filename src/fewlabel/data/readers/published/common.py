"""What the readers of published data sets share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from fewlabel.data.catalogue import Catalogue


def first_existing(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).exists()), None) if folder.is_dir() else None


def fields_of(path: Path) -> list[list[str]]:
    """The lines of a list whose fields are parted by spaces or commas."""
    lines = path.read_text(encoding="utf-8-sig").replace(",", " ").splitlines()
    return [line.split() for line in lines if line.strip()]


def named(numbers: Iterable[int | str], names: Sequence[str], first: int = 0) -> list[str]:
    """Class names for class numbers that start at ``first``. No two data sets number the expressions alike."""
    by_number = dict(enumerate(names, first))
    try:
        return [by_number[int(number)] for number in numbers]
    except KeyError as error:
        raise ValueError(f"its labels should run from {first} to {max(by_number)}, but one is {error}") from error


def combined(form: str, parts: Sequence[Catalogue], mirror: bool = True) -> Catalogue | None:
    if not parts:
        return None
    packs = {name: pack for part in parts for name, pack in part.packs.items()}
    return Catalogue(form, pl.concat([part.rows for part in parts]), packs, mirror)
