"""The figures of a growing run."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from fewlabel.reports.axes import BLUE, INK, ORANGE, inline_svg, new_axes, percent

NAMED_COLOURS = 10  # up to this many classes each has a colour of its own, and a legend
_PALE = "#dde1e8"


def class_colours(count: int) -> list[str]:
    if count <= NAMED_COLOURS:
        return [to_hex(matplotlib.colormaps["tab10"](label)) for label in range(count)]
    return [to_hex(matplotlib.colormaps["turbo"](0.05 + 0.9 * (label * 0.618 % 1))) for label in range(count)]


@inline_svg
def growth_by_round(rounds: Sequence[Mapping[str, Any]], provisional: bool) -> Axes:
    axes, numbers = new_axes(4.4, 3.2, left=0.9), [each["round"] for each in rounds]
    counts = np.array([each["by_class"] for each in rounds])
    few = counts.shape[1] <= NAMED_COLOURS and len(rounds) <= 20
    stacks = zip(counts.T, class_colours(counts.shape[1]), strict=True) if few else [(counts.sum(1), BLUE)]
    bottom = np.zeros(len(rounds))
    for heights, colour in stacks:
        bars = axes.bar(numbers, heights, 0.7, bottom, color=colour)
        for pending in bars[:-1] if provisional else ():
            pending.set_alpha(0.45)
        bottom = bottom + heights
    axes.set(xlabel="round", ylabel="added labels", ylim=(0, max(1.05 * bottom.max(), 1)))
    axes.set_xlim(0.1, len(rounds) + 0.9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.grid(visible=False, axis="x")
    return axes


@inline_svg
def precision_curve(curve: Sequence[Mapping[str, Any]], asked: float, admitted: float) -> Axes:
    axes, lowest = new_axes(4.4, 3.2, left=0.9), asked
    lines = ("estimate", "estimated", BLUE, "-"), ("bound", "lower bound", BLUE, ":"), ("true", "true", ORANGE, "-")
    for key, label, colour, style in lines:
        if points := [(point["share"], point[key]) for point in curve if point.get(key) is not None]:
            axes.plot(*zip(*points, strict=True), color=colour, linestyle=style, label=label)
            lowest = min(lowest, points[-1][1])
    axes.axhline(asked, color=INK, linewidth=1, linestyle="--", label="asked")
    if admitted:
        axes.axvspan(0, admitted, color=BLUE, alpha=0.08, linewidth=0, label="admitted")
    axes.set(xlim=(0, 1), ylim=(max(lowest - 0.05, 0), 1.005), xlabel="share of the pool, surest first")
    axes.set_ylabel("precision")
    axes.xaxis.set_major_formatter(percent())
    axes.yaxis.set_major_formatter(percent())
    axes.legend(fontsize=9, frameon=True, edgecolor="none", loc="best")
    return axes


@inline_svg
def embedding_map(points: np.ndarray, labels: np.ndarray, given: np.ndarray, classes: int) -> Axes:
    """Given labels are ringed, added ones are plain, and images without a label (-1) are pale."""
    axes = new_axes(4.4, 3.8, left=0.25, bottom=0.1)
    colours = np.array([*class_colours(classes), _PALE])[labels]
    for rows, size, edge in (labels < 0, 12, "none"), ((labels >= 0) & ~given, 14, "none"), (given, 20, INK):
        if rows.any():
            axes.scatter(points[rows, 0], points[rows, 1], s=size, c=colours[rows], edgecolors=edge, linewidths=0.6)
    axes.set_axis_off()
    return axes
