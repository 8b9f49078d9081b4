"""The figures of a training run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fewlabel.reports.axes import BLUE, GREY, inline_svg, new_axes, percent

History = Sequence[Mapping[str, float]]

_SHARES = ("accuracy", "accepted", "precision")  # logged figures with these words lie between 0 and 1


@inline_svg
def learning_curve(name: str, history: History, baseline: History) -> Axes:
    axes = new_axes(3.6, 2.4, left=0.6)
    for rows, colour, label in ((baseline, GREY, "labels only"), (history, BLUE, "this model")):
        points = [(row["step"], row[name]) for row in rows if row.get(name) is not None]
        if points:
            axes.plot(*zip(*points, strict=True), color=colour, label=label, marker="o" if len(points) < 3 else "")
    if len(axes.lines) > 1:
        axes.legend()
    if any(word in name for word in _SHARES):
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(percent())
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_xlabel("step")
    return axes


@inline_svg
def reliability(bins: Sequence[Mapping[str, Any]]) -> Axes:
    axes = new_axes(4.4, 3.8)
    confidence, accuracy, share = (
        np.array([part[key] for part in bins]) for key in ("confidence", "accuracy", "share")
    )
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.plot(confidence, accuracy, color=BLUE, linewidth=1, alpha=0.5)
    axes.scatter(confidence, accuracy, s=10 + 400 * share, color=BLUE, edgecolors="white", zorder=3, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="stated confidence", ylabel="share that was right")
    axes.xaxis.set_major_formatter(percent())
    axes.yaxis.set_major_formatter(percent())
    return axes


@inline_svg
def confusion_map(confusion: np.ndarray) -> Axes:
    """For too many classes to name: a pixel for each pair, on a square-root scale so that rare mistakes show."""
    axes = new_axes(4.4, 4.1)
    shares = confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    edge = len(confusion) + 0.5
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none", extent=(0.5, edge, edge, 0.5))
    axes.set(xlabel="predicted class, by number", ylabel="true class, by number")
    axes.grid(visible=False)
    return axes
