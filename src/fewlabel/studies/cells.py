"""Runs that differ only in their seed, and the statistics over those seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from fewlabel.analysis.intervals import CONFIDENCE
from fewlabel.studies.jobs import Job, digest
from fewlabel.studies.results import Row

BUDGET_KEYS = ("labels_per_class", "label_share")


@dataclass(frozen=True, eq=False)
class Cell:
    settings: dict[str, Any]
    defaults: dict[str, Any]
    runs: dict[int, Row] = field(default_factory=dict)
    """The scored runs, by seed."""

    @property
    def method(self) -> str:
        method = self.settings["method"]
        if self.settings["command"] == "grow":
            return "grow" if method in ("auto", "supervised") else f"grow with {method}"
        return method

    @property
    def budget(self) -> tuple[int, float, str]:
        """Its place among the label budgets, and their name."""
        count, share = (self.settings.get(key) for key in BUDGET_KEYS)
        if isinstance(count, int):
            return 0, count, f"{count:,} a class"
        return (1, share, f"{100 * share:g}% of labels") if share else (2, 0, "all labels")

    def values(self, figure: str) -> list[float]:
        return [run[figure] for run in self.runs.values() if run.get(figure) is not None]

    def mean(self, figure: str) -> float | None:
        return float(np.mean(values)) if (values := self.values(figure)) else None

    @property
    def deviation(self) -> float | None:
        return float(np.std(self.values("accuracy"), ddof=1)) if len(self.runs) > 1 else None


def gather(jobs: Sequence[Job], rows: Sequence[Row]) -> list[Cell]:
    cells: dict[str, Cell] = {}
    for job, row in zip(jobs, rows, strict=True):
        settings = {key: value for key, value in job.shown.items() if key != "seed"}
        cell = cells.setdefault(digest(settings), Cell(settings, job.defaults))
        if row["accuracy"] is not None:
            cell.runs[job.shown["seed"]] = row
    return list(cells.values())


def counterpart(cell: Cell, cells: Sequence[Cell], reference: str) -> Cell | None:
    """The reference method's cell that agrees with this one in every setting that it has."""
    if cell.method == reference:
        return None

    def agrees(other: Cell) -> bool:
        shared = {key: value for key, value in other.settings.items() if key not in ("method", "command")}
        return other.budget == cell.budget and all(cell.settings.get(key) == shared[key] for key in shared)

    matching = [other for other in cells if other.method == reference and agrees(other)]
    return max(matching, key=lambda other: len(other.settings), default=None)


def paired(ours: Mapping[int, float], theirs: Mapping[int, float]) -> dict[str, Any] | None:
    """The mean difference over the seeds that both have, with Student's interval. One seed gives no interval."""
    gains = np.array([ours[seed] - theirs[seed] for seed in ours if seed in theirs])
    if not len(gains):
        return None
    mean, interval = float(gains.mean()), None
    if len(gains) > 1:
        half = float(special.stdtrit(len(gains) - 1, (1 + CONFIDENCE) / 2) * gains.std(ddof=1) / np.sqrt(len(gains)))
        interval = [mean - half, mean + half]
    return {"mean": mean, "interval": interval}
