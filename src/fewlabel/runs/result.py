"""``result.json``, as types. The manual's page on files says what each key means."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # which pydantic can check on every Python that we support

Split = Literal["test", "validation", "estimate"]
SPLITS: tuple[Split, ...] = ("test", "validation", "estimate")
"""The most telling first."""


class Scores(TypedDict):
    accuracy: float
    interval: list[float]
    balanced_accuracy: float | None
    balanced_interval: list[float] | None
    ece: float
    count: int
    majority_rate: float
    recall: list[float | None]
    confusion: list[list[int]]
    reliability: list[dict[str, float]]
    by: NotRequired[Literal["teacher"]]


class Scoring(TypedDict, total=False):
    """Of one model."""

    test: Scores
    validation: Scores
    estimate: Scores
    history: list[dict[str, float]]


class Counts(TypedDict):
    labelled: int
    unlabelled: int
    unlabelled_used: int
    validation: int
    test: int
    excluded: int
    added: NotRequired[int]
    asked: NotRequired[int]
    review: NotRequired[int]


class Promise(TypedDict, total=False):
    asked: float
    bound: float | None
    guarantee: Literal["pool-sample", "assumes-same-source", "none"]
    reason: str
    assumptions: list[str]
    withdrawn: bool
    attempts: int
    threshold: float | None
    estimate: float | None
    true: float | None
    calibration_labels: int
    source_auc: float | None
    doubtful_classes: list[str]
    within_reach: dict[str, Any]
    sample_size: int
    expected: int
    sheet: str


class Result(Scoring, total=False):
    format: int
    classes: list[str]
    counts: Counts
    seconds: float
    plan: dict[str, Any]
    baseline: Scoring
    comparison: dict[str, Any]
    verdict: list[str]
    findings: list[Any]
    mistakes: list[dict[str, Any]]
    class_shares: list[float]
    pseudo_labels: list[int]
    # Only grow has these.
    precision: Promise
    spot_check: dict[str, Any]
    pool_shares: list[dict[str, Any]]
    absorbed: list[dict[str, Any]]
    growth: dict[str, Any]


def main_split(scoring: Scoring) -> Split | None:
    return next((split for split in SPLITS if split in scoring), None)
