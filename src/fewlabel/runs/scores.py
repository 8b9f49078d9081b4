"""The scores in a run's result: the saved model's, beside the baseline's."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from fewlabel.analysis.intervals import CROSS_VALIDATED
from fewlabel.analysis.metrics import paired_difference, scores
from fewlabel.analysis.verdict import not_scored, verdict
from fewlabel.data.images import Images
from fewlabel.data.pixels.pictures import save_picture
from fewlabel.model.classifier import Model, calibrated_softmax
from fewlabel.runs.result import Accuracies, Result, Scores, Split, baseline_name, main_split

_MISTAKES = 24


@dataclass(frozen=True)
class Scored:
    """Predictions for labelled images that the model was not trained on."""

    images: Images
    probabilities: np.ndarray
    weights: np.ndarray | None = None
    inflation: float = 1.0
    balanced: np.ndarray | None = None
    """The probabilities under ``--balanced``, if those are others."""

    @staticmethod
    def of(model: Model, images: Images) -> "Scored":
        logits, card = model.logits(images), model.card
        offsets = model.as_balanced().card.offsets - card.offsets
        balanced = calibrated_softmax(logits + offsets, card.temperature) if offsets.any() else None
        return Scored(images, calibrated_softmax(logits, card.temperature), balanced=balanced)

    @staticmethod
    def of_logits(
        images: Images,
        logits: np.ndarray,
        temperature: float,
        weights: np.ndarray | None,
        balanced: np.ndarray | None = None,
    ) -> "Scored":
        """From cross-validation. ``balanced`` has the logits that the same models give under ``--balanced``."""
        even = None if balanced is None else calibrated_softmax(balanced, temperature)
        return Scored(images, calibrated_softmax(logits, temperature), weights, CROSS_VALIDATED, even)

    def as_balanced(self) -> "Scored":
        return self if self.balanced is None else replace(self, probabilities=self.balanced, balanced=None)

    @property
    def right(self) -> np.ndarray:
        return self.probabilities.argmax(1) == self.images.labels

    def scores(self) -> Scores:
        return cast(
            Scores, scores(self.probabilities, self.images.labels, self.images.groups, self.weights, self.inflation)
        )


def add_scores(result: Result, model: dict[Split, Scored], baseline: dict[Split, Scored], run: Path) -> None:
    """Scores for each split, and for the most telling one a comparison, a verdict and the surest mistakes."""
    for split, scored in model.items():
        result[split] = _both_adjustments(scored)
    for split, scored in baseline.items():
        result.setdefault("baseline", {})[split] = _both_adjustments(scored)
    if (name := main_split(result)) is None:
        result["verdict"] = [not_scored(result["counts"]["labelled"])]
        return
    main = model[name]
    if name in baseline and baseline[name] is not main:
        result["comparison"] = {"on": name} | _compared(main, baseline[name], "class_shares" in result)
    result["verdict"] = verdict(result[name], result["classes"], result.get("comparison"), baseline_name(result))
    result["mistakes"] = _save_mistakes(main, result["classes"], run)


def _both_adjustments(scored: Scored) -> Scores:
    figures, even = scored.scores(), dict(scored.as_balanced().scores())
    figures["with_balanced"] = cast(Accuracies, {key: even[key] for key in Accuracies.__annotations__})
    return figures


def _compared(model: Scored, baseline: Scored, adapted: bool) -> dict[str, Any]:
    """What the pool taught is the lead that is left when neither model favours common classes. Shares gave the rest."""

    def gain(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
        return paired_difference(ours, theirs, model.images.groups, model.weights)

    whole = gain(model.right, baseline.right)
    if not adapted or model.balanced is None:
        return whole
    ours, theirs = model.as_balanced().right.astype(float), baseline.as_balanced().right.astype(float)
    return whole | {"taught": gain(ours, theirs), "shares": gain(model.right - ours, baseline.right - theirs)}


def _save_mistakes(scored: Scored, classes: list[str], run: Path) -> list[dict[str, Any]]:
    confidence, wrong = scored.probabilities.max(1), np.flatnonzero(~scored.right)
    surest = wrong[np.argsort(-confidence[wrong], kind="stable")[:_MISTAKES]]
    mistakes = []
    for number, (row, pixels) in enumerate(zip(surest, scored.images.pixels(surest), strict=True)):
        picture = f"report_files/mistake-{number}.png"
        save_picture(run / picture, pixels)
        label, predicted = classes[scored.images.labels[row]], classes[scored.probabilities[row].argmax()]
        mistakes.append(
            {"picture": picture, "label": label, "predicted": predicted, "confidence": float(confidence[row])}
        )
    return mistakes
