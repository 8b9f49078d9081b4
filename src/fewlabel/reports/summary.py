"""A run's result in a few lines, for the terminal."""

from collections.abc import Mapping
from typing import Any

_TITLES = {
    "test": "Test accuracy",
    "validation": "Validation accuracy",
    "estimate": "Accuracy estimated from held-out labels",
}


def score_line(title: str, scored: Mapping[str, Any]) -> str:
    low, high = scored["interval"]
    return (
        f"{title}: {scored['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}) on {scored['count']:,} images; "
        f"balanced {scored['balanced_accuracy']:.1%}; always the commonest class {scored['majority_rate']:.1%}."
    )


def summary_lines(result: Mapping[str, Any]) -> list[str]:
    split = next((split for split in _TITLES if split in result), None)
    lines = [score_line(_TITLES[split], result[split])] if split else []
    if split and "comparison" in result:
        lines.append(f"With the labels alone: {result['baseline'][split]['accuracy']:.1%}.")
    return [*lines, *result["verdict"]]
