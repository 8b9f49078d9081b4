"""The record of what was wrong with the data, and of what was done about it."""

from dataclasses import dataclass, field
from typing import NamedTuple, NotRequired, TypedDict

import polars as pl

from fewlabel.runtime.progress import counted


class Finding(TypedDict):
    """Safe to show to anyone: it names no file and no subject."""

    kind: str
    count: int
    message: str
    action: str
    value: NotRequired[float]


class Exclusion(NamedTuple):
    key: str
    role: str
    """``labelled``, ``pool``, ``validation`` or ``test``."""
    reason: str


NO_ACTION = "none"


@dataclass
class Ledger:
    findings: list[Finding] = field(default_factory=list)
    excluded: list[Exclusion] = field(default_factory=list)

    def note(
        self, kind: str, count: int, message: str, action: str, value: float | None = None, names: str = ""
    ) -> None:
        """Record a finding, if there is anything to tell. The message is ``counted``; ``names`` end it as they are."""
        if count or value is not None:
            text = counted(count, message) + (f": {names}." if names else "")
            self.findings.append(Finding(kind=kind, count=int(count), message=text, action=action))
        if value is not None:
            self.findings[-1]["value"] = round(float(value), 4)

    def exclude(self, rows: pl.DataFrame, role: str, reason: str | None = None) -> None:
        """List ``rows`` as left out, for ``reason`` or for what their column ``problem`` says."""
        reasons = rows["problem"].to_list() if reason is None else [reason] * len(rows)
        self.excluded += [Exclusion(key, role, why) for key, why in zip(rows["key"].to_list(), reasons, strict=True)]

    def copy(self) -> "Ledger":
        return Ledger(list(self.findings), list(self.excluded))
