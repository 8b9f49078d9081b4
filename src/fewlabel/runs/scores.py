"""The scores in a run's result: the saved model's, beside the baseline's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy import special

from fewlabel.analysis.intervals import CROSS_VALIDATED
from fewlabel.analysis.metrics import paired_difference, scores
from fewlabel.analysis.verdict import verdict
from fewlabel.data.images import Images
from fewlabel.data.pixels.pictures import save_picture
from fewlabel.model.classifier import Model
from fewlabel.runs.result import Result, Scores, Split, main_split

_MISTAKES = 24


@dataclass(frozen=True)
class Scored:
    """Predictions for labelled images that the model was not trained on."""

    images: Images
    probabilities: np.ndarray
    weights: np.ndarray | None = None
    inflation: float = 1.0

    @staticmethod
    def of(model: Model, images: Images) -> "Scored":
        return Scored(images, model.probabilities(images))

    @staticmethod
    def of_logits(images: Images, logits: np.ndarray, temperature: float, weights: np.ndarray | None) -> "Scored":
        """From cross-validation."""
        probabilities = special.softmax(logits.astype(np.float64) / temperature, axis=1)
        return Scored(images, probabilities, weights, CROSS_VALIDATED)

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
        result[split] = scored.scores()
    for split, scored in baseline.items():
        result.setdefault("baseline", {})[split] = scored.scores()
    if (name := main_split(result)) is None:
        result["verdict"] = ["The model was not scored: there is no test set, and no label was held out."]
        return
    main = model[name]
    if name in baseline and baseline[name] is not main:
        difference = paired_difference(main.right, baseline[name].right, main.images.groups, main.weights)
        result["comparison"] = {"on": name} | difference
    result["verdict"] = verdict(result[name], result["classes"], result.get("comparison"))
    result["mistakes"] = _save_mistakes(main, result["classes"], run)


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
