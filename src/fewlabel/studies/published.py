"""The figures that the papers report, to stand beside a study's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewlabel.data.readers.tables import read_table
from fewlabel.errors import FewlabelError
from fewlabel.studies.results import as_text
from fewlabel.studies.study_file import READY

_FIGURES = ("accuracy", "deviation", "added", "added_precision")


@dataclass(frozen=True)
class Published:
    """A table whose columns are settings, but for the figures. Those are in per cent, as papers print them."""

    rows: list[dict[str, str]]

    @staticmethod
    def read(name: str | None, folder: Path) -> "Published":
        if name is None:
            return Published([])
        columns = read_table(folder / name if name.endswith(".csv") else READY / f"{name}.csv")
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        try:
            [(float(row["accuracy"]), _figures(row)) for row in rows]
        except (KeyError, ValueError) as error:
            raise FewlabelError(f"The published figures in {name} need a column 'accuracy' of numbers.") from error
        return Published(rows)

    def find(self, settings: Mapping[str, Any]) -> dict[str, float] | None:
        """The figures for a run's settings. For a backbone that the paper lacks, those of its first one."""
        wanted = {key: as_text(value) for key, value in settings.items()}
        backbones = [row["backbone"] for row in self.rows if "backbone" in row]
        if backbones and wanted.get("backbone") not in backbones:
            wanted["backbone"] = backbones[0]
        for row in self.rows:
            if all(wanted.get(key, "") == cell for key, cell in row.items() if key not in _FIGURES):
                return _figures(row)
        return None


def _figures(row: Mapping[str, str]) -> dict[str, float]:
    return {key: float(row[key]) / (1 if key == "added" else 100) for key in _FIGURES if row.get(key)}
