"""``result.json``, as types. The manual's page on files says what each key means."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # which pydantic can check on every Python that we support

Split = Literal["test", "validation", "estimate"]
SPLITS: tuple[Split, ...] = ("test", "validation", "estimate")
"""The most telling first."""


class Accuracies(TypedDict):
    accuracy: float
    interval: list[float]
    balanced_accuracy: float | None
    balanced_interval: list[float] | None
    recall: list[float | None]


class Scores(Accuracies):
    ece: float
    count: int
    majority_rate: float
    confusion: list[list[int]]
    reliability: list[dict[str, float]]
    with_balanced: NotRequired[Accuracies]
    """Of the same model when it treats all classes as equally common."""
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


class WeakClass(TypedDict):
    """By its scored images, or if there are none, by the pool images that the model gives to it."""

    name: str
    count: int
    recall: NotRequired[float]
    taken_for: NotRequired[str]
    confidence: NotRequired[float | None]


class NextStep(TypedDict):
    reason: str
    command: list[str]
    """Its words, for the run's own folder."""


class Example(TypedDict):
    picture: str
    confidence: float


class Examples(TypedDict):
    """Of the pool images that the model gives to one class."""

    name: str
    count: int
    share: float
    confidence: float | None
    """The median."""
    surest: list[Example]
    least_sure: list[Example]


class Result(Scoring, total=False):
    format: int
    classes: list[str]
    counts: Counts
    class_labels: list[int]
    seconds: float
    plan: dict[str, Any]
    baseline: Scoring
    comparison: dict[str, Any]
    verdict: list[str]
    weakest: list[WeakClass]
    next: NextStep
    examples: list[Examples]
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


def baseline_name(result: Result) -> str:
    return "labels only" if result["counts"]["labelled"] else "class names only"


def main_split(scoring: Scoring) -> Split | None:
    return next((split for split in SPLITS if split in scoring), None)
