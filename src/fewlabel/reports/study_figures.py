"""The figures of a study."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import NullLocator, PercentFormatter

from fewlabel.reports.axes import INK, inline_svg, new_axes

Comparison = Mapping[str, Any]

_MARKERS = {"o": "●", "s": "■", "D": "◆", "^": "▲", "v": "▼", "X": "✖"}


def _look(number: int, is_reference: bool = False) -> dict[str, Any]:
    """Ten colours, and then the same again with another marker. What the others are compared with is always dark."""
    if is_reference:
        return {"color": INK, "marker": "X", "markersize": 6, "zorder": 3}
    colour = to_hex(matplotlib.colormaps["tab10"](number % 10))
    return {"color": colour, "marker": list(_MARKERS)[number // 10 % 5], "markersize": 5}


def legend(lines: Sequence[Comparison], reference: str) -> list[dict[str, str]]:
    """For the page to set as text, which wraps on a narrow screen where a figure's own legend would shrink."""
    looks = [(line["name"], _look(number, line["name"] == reference)) for number, line in enumerate(lines)]
    return [{"name": name, "colour": look["color"], "sign": _MARKERS[look["marker"]]} for name, look in looks]


def _accuracy_axes(across: str) -> Axes:
    axes = new_axes(4.4, 3.3, left=0.8, bottom=0.65)
    axes.set(xlabel=across, ylabel="accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1.0, decimals=1))
    return axes


@inline_svg
def against_labels(table: Comparison, reference: str) -> Axes:
    axes = _accuracy_axes("labelled images")
    for number, row in enumerate(table["rows"]):
        points = sorted((entry["labelled_images"], entry["accuracy"]) for entry in row["cells"] if entry)
        axes.plot(*zip(*points, strict=True), linewidth=1.4, **_look(number, row["name"] == reference))
        if row["name"] == reference and table["columns"][-1] == "all labels" and (top := row["cells"][-1]):
            line = axes.axhline(top["accuracy"], color=INK, linestyle="--", linewidth=1)
            axes.legend([line], [f"{reference}, all labels"], loc="lower right", fontsize=9)
    columns = zip(*(row["cells"] for row in table["rows"]), strict=True)
    counts = [round(next(entry for entry in column if entry)["labelled_images"]) for column in columns]
    axes.set_xscale("log")
    axes.set_xticks(counts, [f"{count:,}" for count in counts], rotation=45 if len(counts) > 5 else 0, fontsize=9)
    axes.xaxis.set_minor_locator(NullLocator())
    return axes


@inline_svg
def against_time(table: Comparison, reference: str) -> Axes:
    axes, ranked = _accuracy_axes("seconds for a run"), {row["name"]: row for row in table["ranking"]["rows"]}
    for number, name in enumerate(row["name"] for row in table["rows"]):
        axes.plot(ranked[name]["seconds"], ranked[name]["accuracy"], linestyle="", **_look(number, name == reference))
    axes.set_xlim(0, 1.1 * max(0.1, *(row["seconds"] for row in ranked.values())))
    return axes


@inline_svg
def sensitivity(sweep: Comparison) -> Axes:
    """The values stand evenly apart, since a sweep may span decades and hold zero."""
    values = sorted({point["value"] for line in sweep["lines"] for point in line["points"]})
    axes = _accuracy_axes(sweep["setting"])
    for number, line in enumerate(sweep["lines"]):
        points = [
            (values.index(point["value"]), point["accuracy"], point["deviation"] or 0) for point in line["points"]
        ]
        axes.errorbar(*zip(*points, strict=True), capsize=3, elinewidth=1, **_look(number))
    axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
    return axes
