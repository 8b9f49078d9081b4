"""A run's result in a few lines, for the terminal."""

from collections.abc import Mapping
from typing import Any

from fewlabel.progress import counted

_TITLES = {
    "test": "Test accuracy",
    "validation": "Validation accuracy",
    "estimate": "Accuracy estimated from held-out labels",
}
_CONDITIONS = {
    "pool-sample": "as a random sample of this pool shows",
    "assumes-same-source": "if the pool has the same source as the labelled images",
}


def score_line(title: str, scored: Mapping[str, Any]) -> str:
    low, high = scored["interval"]
    images = counted(scored["count"], "{n} image{|s}")
    balanced = scored["balanced_accuracy"]
    mean = "no balanced figure, as a class is unscored" if balanced is None else f"balanced {balanced:.1%}"
    return (
        f"{title}: {scored['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}) on {images}; "
        f"{mean}; always the commonest class {scored['majority_rate']:.1%}."
    )


def summary_lines(result: Mapping[str, Any]) -> list[str]:
    split = next((split for split in _TITLES if split in result), None)
    mix = ", for the pool's mix of classes" if split == "estimate" and "class_shares" in result else ""
    lines = [score_line(_TITLES[split] + mix, result[split])] if split else []
    if split and "comparison" in result:
        lines.append(f"With the labels alone: {result['baseline'][split]['accuracy']:.1%}.")
    return [*lines, *result["verdict"], *growth_lines(result)]


def growth_lines(result: Mapping[str, Any]) -> list[str]:
    """What a growing run added, and what it can promise. Nothing for any other run."""
    if "precision" not in result:
        return []
    precision, counts = result["precision"], result["counts"]
    asked, guarantee = f"{100 * precision['asked']:g}%", precision["guarantee"]
    if counts["added"]:
        share = counts["added"] / counts["unlabelled"]
        lines = [counted(counts["added"], "Added {n} model-made label{|s}") + f", {share:.1%} of the pool."]
        if guarantee != "none":
            lines[0] += f" At least {asked} of them are right, at about 95% confidence, {_CONDITIONS[guarantee]}."
    else:
        lines = ["No labels were added."]
        if guarantee != "none":
            lines[0] += f" The {precision['calibration_labels']:,} labels at hand cannot show a precision of {asked}."
    if guarantee == "none":
        lines[0] += f" {precision['reason']}" + (
            " Nothing is promised about their precision." if counts["added"] else ""
        )
    if precision.get("true") is not None:
        lines.append(f"By the hidden labels, {precision['true']:.1%} of the added labels are right.")
    if reach := precision.get("within_reach"):
        labels = counted(reach["added"], "{n} label{|s}")
        lines.append(f"Within reach: a precision of {reach['precision']:g} would add about {labels}.")
    if (size := precision.get("sample_size")) == counts["unlabelled"]:
        lines.append("A sample that could settle it would be this whole pool. Label to_label.csv, and train with that.")
    elif size:
        lines.append(
            f"To settle whether {asked} can be had, label the random sample of {size:,} images in to_label.csv, "
            "and grow again with that file as a further labelled source and a new --out."
        )
    if doubtful := precision.get("doubtful_classes"):
        lines.append(f"Nothing was added to classes whose guesses may be mostly wrong: {', '.join(doubtful)}.")
    if counts.get("review"):
        lines.append(
            f"Given labels that look wrong: {counts['review']:,}. They are unchanged, and listed in review.csv."
        )
    return lines + ([spot_check_line(result["spot_check"])] if "spot_check" in result else [])


def spot_check_line(checked: Mapping[str, Any]) -> str:
    low, high = checked["interval"]
    line = (
        f"Spot check: {checked['right']:,} of {checked['checked']:,} added labels were right. "
        f"Their precision lies between {low:.1%} and {high:.1%} (exact 95% interval)."
    )
    if checked["skipped"]:
        line += counted(checked["skipped"], " The interval allows for the {n} that {was|were} passed over.")
    if checked["other_answers"]:
        line += f" Answers that name no class count as wrong: {checked['other_answers']:,}."
    return line
