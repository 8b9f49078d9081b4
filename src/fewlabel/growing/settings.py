"""The settings of ``grow``, which join those of ``train``."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class GrowSettings(BaseModel, frozen=True, extra="forbid"):
    precision: float = Field(0.95, gt=0, lt=1, description="the share of added labels that must be right")
    calibration: Literal["auto", "held-out", "pool-sample", "training"] = Field(
        "auto", description="what may vouch for the pool: held-out lets given labels; training is the paper's way"
    )
    score_threshold: float | None = Field(None, allow_inf_nan=False, description="a fixed threshold; promises nothing")

    rounds: int = Field(1, ge=1, description="the most rounds of train, classify, analyse and update")
    patience: int = Field(2, ge=1, description="stop after this many rounds in a row that change no label")
    permanent: bool = Field(False, description="a round never takes back what an earlier one admitted")
    recalibrate: bool = Field(True, description="learn the threshold in every round, not only in the first")
    class_quota: int | None = Field(None, ge=1, description="the most labels that a round may add to one class")

    views: int = Field(1, ge=1, le=64, description="views in the ensemble, the plain image included")
    ensemble: Literal["mean", "surest"] = Field("mean", description="the views' mean, or the paper's surest view")
    closeness: Literal["bounded", "reciprocal"] = Field("bounded", description="the form of the third measure")
    measure_weights: tuple[Weight, Weight, Weight] | Literal["learned"] = Field(
        (1.0, 1.0, 1.0), description="of top probability, its lead and closeness to the class prototype"
    )

    class_folders: bool = Field(False, description="also copy the labelled images into a folder for each class")


PAPER: dict[str, Any] = {
    "precision": 0.99,
    "calibration": "training",
    "rounds": 75,
    "patience": 3,
    "permanent": True,
    "recalibrate": False,
    "views": 8,
    "ensemble": "surest",
    "closeness": "reciprocal",
    "backbone": "resnet18",
}
"""``--preset paper``. The paper gives no number of views and no weights, so those are our reading."""

ROUND_KEYS = {"patience", "permanent", "recalibrate", "class_quota"}
"""Whoever sets one of these wants several rounds, as whoever follows the paper does."""
SEVERAL_ROUNDS = 3

LONGER_FINAL_HEAD = 6
"""In the paper's mode, a final head trains longer as its labels have grown, up to this many times."""

PAPER_STEPS = 10_000  # for each round: the paper does not say how long it trains
