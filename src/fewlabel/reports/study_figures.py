"""The figures of a study."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from fewlabel.reports.drawing import INK, inline_svg, new_axes

Table = Mapping[str, Any]

_MARKERS = "osD^v"


def _look(number: int, name: str = "") -> dict[str, Any]:
    """Ten colours, and then the same again with another marker. The baseline is always dark."""
    if name == "supervised":
        return {"color": INK, "marker": "X", "markersize": 6, "zorder": 3}
    colour = matplotlib.colormaps["tab10"](number % 10)
    return {"color": colour, "marker": _MARKERS[number // 10 % len(_MARKERS)], "markersize": 5}


def _axes_beside_legend(entries: int) -> Axes:
    axes = new_axes(5.8, max(3.4, 0.2 * entries + 0.3), left=0.8)
    box = axes.get_position()
    axes.set_position((box.x0, box.y0, 0.55, box.height))
    return axes


def _finish(axes: Axes, across: str, lines: Sequence[Any], names: Sequence[str]) -> Axes:
    axes.set(xlabel=across, ylabel="accuracy")
    axes.yaxis.set_major_formatter(PercentFormatter(1.0, decimals=1))
    names = [textwrap.fill(name, 24) for name in names]
    axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1.0, 1.03), fontsize=8, handlelength=1.4)
    return axes


@inline_svg
def against_labels(table: Table) -> Axes:
    axes, lines, names = _axes_beside_legend(len(table["rows"]) + 1), [], []
    for number, row in enumerate(table["rows"]):
        points = sorted((entry["labelled_images"], entry["accuracy"]) for entry in row["cells"] if entry)
        lines += axes.plot(*zip(*points, strict=True), linewidth=1.4, **_look(number, row["name"]))
        names.append(row["name"])
        if row["name"] == "supervised" and table["columns"][-1] == "all labels" and row["cells"][-1]:
            lines.append(axes.axhline(row["cells"][-1]["accuracy"], color=INK, linestyle="--", linewidth=1))
            names.append("supervised, all labels")
    columns = zip(*(row["cells"] for row in table["rows"]), strict=True)
    counts = [round(next(entry for entry in column if entry)["labelled_images"]) for column in columns]
    axes.set_xscale("log")
    axes.set_xticks(counts, [f"{count:,}" for count in counts], rotation=45 if len(counts) > 5 else 0, fontsize=9)
    axes.xaxis.set_minor_locator(NullLocator())
    return _finish(axes, "labelled images", lines, names)


@inline_svg
def against_time(table: Table) -> Axes:
    names = [row["name"] for row in table["rows"]]
    ranked = {row["name"]: row for row in table["ranking"]["rows"]}
    axes, lines = _axes_beside_legend(len(names)), []
    for number, name in enumerate(names):
        lines += axes.plot(ranked[name]["seconds"], ranked[name]["accuracy"], linestyle="", **_look(number, name))
    axes.set_xlim(0, 1.1 * max(0.1, *(row["seconds"] for row in ranked.values())))
    return _finish(axes, "seconds for a run", lines, names)


@inline_svg
def sensitivity(sweep: Table) -> Axes:
    """The values stand evenly apart, since a sweep may span decades and hold zero."""
    values = sorted({point["value"] for line in sweep["lines"] for point in line["points"]})
    axes, lines = _axes_beside_legend(3 * len(sweep["lines"])), []
    for number, line in enumerate(sweep["lines"]):
        points = [
            (values.index(point["value"]), point["accuracy"], point["deviation"] or 0) for point in line["points"]
        ]
        lines.append(axes.errorbar(*zip(*points, strict=True), capsize=3, elinewidth=1, **_look(number))[0])
    axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
    return _finish(axes, sweep["setting"], lines, [line["name"] for line in sweep["lines"]])
