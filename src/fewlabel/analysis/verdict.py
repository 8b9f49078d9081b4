"""What the scores mean, in plain words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fewlabel.runtime.progress import listed

NEGLIGIBLE = 0.01  # a gain that is surely below one point counts as no help
COLLAPSED = 0.9  # the share of predictions in one class that looks like a collapse, unless the truth is as lopsided
_NAMED = 5


def verdict(
    scored: Mapping[str, Any] | None,
    classes: Sequence[str],
    comparison: Mapping[str, Any] | None = None,
    baseline: str = "labels only",
) -> list[str]:
    """Sentences on a model's ``scores`` and on its ``paired_difference`` from the baseline, which had no pool."""
    sentences = [collapse(scored, classes) or chance(scored), unscored(scored, classes)] if scored else []
    if comparison:
        sentences += [pool_effect(comparison, baseline), taught_and_shares(comparison)]
    return [sentence for sentence in sentences if sentence]


def not_scored(labels: int) -> str:
    if labels:
        return "The model was not scored: there is no test set, and no label was held out."
    return (
        "The model was not scored: it knows the classes by their names alone, and without labels nothing says how "
        "often it is right, or whether its confidences can be trusted."
    )


def pool_effect(comparison: Mapping[str, Any], baseline: str) -> str:
    (low, high), figures = comparison["interval"], _points(comparison, f" against {baseline}")
    if low > 0:
        return f"The unlabelled images helped: {figures}."
    if high < 0:
        by_shares = (
            "taught" in comparison and comparison["taught"]["interval"][1] >= 0 > comparison["shares"]["interval"][1]
        )
        advice = (
            "The scored images seem to have another mix of classes than the pool: try --balanced."
            if by_shares
            else "Check that they show the same classes as the labelled ones."
        )
        return f"The unlabelled images hurt: {figures}. {advice}"
    if high < NEGLIGIBLE:
        return f"The unlabelled images did not help: {figures}."
    return f"Whether the unlabelled images helped cannot be told from noise: {figures}."


def taught_and_shares(comparison: Mapping[str, Any]) -> str | None:
    """The two parts of the pool's effect, for a model that was adapted to the pool's class shares."""
    if "taught" not in comparison:
        return None
    taught, shares = comparison["taught"], comparison["shares"]
    sentence = (
        f"Of that, {_points(taught)} is what the pool taught about the classes, and {_points(shares)} comes from "
        "its class shares."
    )
    if shares["interval"][0] > 0:
        sentence += " That second part holds only for images with the pool's mix of classes."
    return sentence


def _points(gain: Mapping[str, Any], against: str = "") -> str:
    low, high = gain["interval"]
    return f"{100 * gain['difference']:+z.1f} points{against} (95% interval {100 * low:+z.1f} to {100 * high:+z.1f})"


def chance(scored: Mapping[str, Any]) -> str | None:
    """A warning if the model is not surely better than guessing, whatever the mix of classes."""
    present = sum(recall is not None for recall in scored["recall"])
    if present < 2:
        return None
    if scored["balanced_interval"] is None:
        if scored["interval"][0] > scored["majority_rate"]:
            return None
        return (
            f"The model's accuracy ({scored['accuracy']:.1%}) is not surely above that of always answering the "
            f"commonest class ({scored['majority_rate']:.1%}). Check the labels, or add more."
        )
    if scored["balanced_interval"][0] <= 1 / present:
        return (
            f"The model cannot be told from chance: its balanced accuracy is {scored['balanced_accuracy']:.1%} on "
            f"{scored['count']:,} images, and guessing gives {1 / present:.1%}. Check the labels, or add more."
        )
    if scored["accuracy"] < scored["majority_rate"]:
        return (
            f"The model beats chance, but its accuracy ({scored['accuracy']:.1%}) is below that of always answering "
            f"the commonest class ({scored['majority_rate']:.1%})."
        )
    return None


def unscored(scored: Mapping[str, Any], classes: Sequence[str]) -> str | None:
    """A warning if the figures leave out a class."""
    names = [f"'{name}'" for name, recall in zip(classes, scored["recall"], strict=True) if recall is None]
    if not names:
        return None
    return (
        f"No image of {listed(names, _NAMED)} was scored, so the accuracy is that of the other classes, and there is "
        "no balanced accuracy. Label several different pictures of each, or give --test images of every class."
    )


def collapse(scored: Mapping[str, Any], classes: Sequence[str]) -> str | None:
    """A warning if nearly every image gets one class, including most of those that belong elsewhere."""
    confusion = np.asarray(scored["confusion"])
    favourite = int(confusion.sum(0).argmax())
    others = np.delete(confusion, favourite, axis=0)
    if not others.sum() or others[:, favourite].sum() < COLLAPSED * others.sum():
        return None
    return (
        f"The model has collapsed to one class: it answers '{classes[favourite]}' for "
        f"{confusion[:, favourite].sum() / confusion.sum():.0%} of the images."
    )
