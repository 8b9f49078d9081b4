"""A page with a timeline for each track of each video, drawn from the rows of ``predictions.csv`` as they pass."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from os.path import commonpath, relpath
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from fewlabel.data.inputs import Inputs
from fewlabel.errors import FewlabelError
from fewlabel.reports.growth_figures import NAMED_COLOURS, class_colours
from fewlabel.reports.page import templates
from fewlabel.runtime.files import guarded, refuse_unless_ours, write_text
from fewlabel.runtime.progress import say

MOST_TRACKS = 300
_STEPS = 300  # of a timeline; in a longer clip each is the mean of several frames
_WIDTH, _HEIGHT = 1000, 100  # of the drawing's own coordinates
_REST = "#c3c9d3"


@dataclass
class _Track:
    first: float
    last: float = 0.0
    place: tuple[int, int] | None = None
    """The middle of its first box."""
    labels: Counter[str] = field(default_factory=Counter)
    sums: dict[int, Any] = field(default_factory=lambda: defaultdict(int))
    """For each step: the sum of each class's probabilities, the number of flagged frames, and that of all frames."""


@dataclass
class _Video:
    edges: np.ndarray
    """The seconds at which each step starts, and at which the last one ends."""
    tracks: dict[int | None, _Track] = field(default_factory=dict)
    problems: Counter[str] = field(default_factory=Counter)


class Timelines:
    """Its memory grows with the number of tracks, up to ``MOST_TRACKS``, and not with their length."""

    def __init__(self, file: Path, inputs: Inputs, header: Sequence[str], smooth: float | None = None) -> None:
        if not inputs.clips:
            raise FewlabelError("--timeline draws the frames of videos, and there is none among these images.")
        if file.suffix.lower() not in (".html", ".htm"):
            raise FewlabelError(f"The timeline is a web page, so name --timeline like {file.stem}.html.")
        refuse_unless_ours(file)  # before the work, which may be long
        self._file, self._header, self._smooth = file, header, smooth
        self._classes = [name[2:] for name in header if name.startswith("p_")]
        self._drawn, self._undrawn = 0, set[tuple[str, int | None]]()
        times = defaultdict(list)
        for key in inputs.keys:
            if clip := inputs.clip_of(key):
                times[clip.name].append(clip.seconds(int(key.rpartition("#")[2])))
        self._videos = {name: _Video(_edges(seconds)) for name, seconds in times.items()}

    def passing(self, rows: Iterable[list[Any]]) -> Iterator[list[Any]]:
        for row in rows:
            self._note(dict(zip(self._header, row, strict=True)))
            yield row

    def _note(self, row: dict[str, Any]) -> None:
        name, seconds, number = row["path"].rpartition("#")[0], row["seconds"], row.get("track")
        if (video := self._videos.get(name)) is None:
            return
        if row["label"] is None:
            video.problems[row["problem"]] += 1
            return
        if number not in video.tracks:
            if self._drawn == MOST_TRACKS:
                self._undrawn.add((name, number))
                return
            place = None if number is None else (row["x"] + row["width"] // 2, row["y"] + row["height"] // 2)
            video.tracks[number], self._drawn = _Track(seconds, place=place), self._drawn + 1
        track = video.tracks[number]
        track.first, track.last = min(track.first, seconds), max(track.last, seconds)
        track.labels[row["label"]] += 1
        values = [*(row[f"p_{label}"] for label in self._classes), bool(row["problem"]), 1]
        track.sums[int(np.searchsorted(video.edges, seconds, "right")) - 1] += np.array(values, float)

    def write(self) -> None:
        with guarded(self._file):
            write_text(self._file, self._page())
        say(f"Timeline: {self._file}")

    def _page(self) -> str:
        tracks = [track for video in self._videos.values() for track in video.tracks.values()]
        totals = sum((track.labels for track in tracks), Counter[str]())
        named = sorted(sorted(self._classes, key=lambda name: -totals[name])[:NAMED_COLOURS], key=self._classes.index)
        colours = dict(zip(named, class_colours(len(named)), strict=True))
        folder = commonpath([Path(name).parent for name in self._videos])
        left = {name for name, _ in self._undrawn}
        videos = [
            {
                "name": relpath(name, folder),
                "ticks": _ticks(video.edges[-1]),
                "problems": video.problems.most_common(5),
                "tracks": [self._view(number, track, video.edges, colours) for number, track in video.tracks.items()],
            }
            for name, video in self._videos.items()
            if video.tracks or name not in left
        ]
        legend = colours | ({"other classes": _REST} if len(named) < len(self._classes) else {})
        view = {"videos": videos, "legend": legend, "smooth": self._smooth, "undrawn": len(self._undrawn)}
        return templates().get_template("timeline.html").render(view, faces="track" in self._header)

    def _view(self, number: int | None, track: _Track, edges: np.ndarray, colours: dict[str, str]) -> dict[str, Any]:
        steps = np.array(sorted(track.sums))
        sums = np.array([track.sums[step] for step in steps.tolist()])
        means, flagged = sums[:, :-2] / sums[:, -1:], sums[:, -2] > sums[:, -1] / 2
        at = (_WIDTH * edges / edges[-1]).round(1)

        def spans(values: Sequence[Any]) -> Iterator[tuple[Any, int, int]]:
            """Each value, and the places in ``steps`` from and to which it lasts without a gap."""
            for (value, _), part in groupby(range(len(steps)), lambda place: (values[place], steps[place] - place)):
                places = list(part)
                yield value, places[0], places[-1]

        def area(heights: np.ndarray) -> str:
            tops = (_HEIGHT * (1 - heights)).round().astype(int)
            return "".join(
                f"M{at[steps[first]]:g} {_HEIGHT}"
                + "".join(f"V{tops[place]}H{at[steps[place] + 1]:g}" for place in range(first, last + 1))
                + f"V{_HEIGHT}Z"
                for _, first, last in spans([None] * len(steps))
            )

        stacked = means[:, [self._classes.index(name) for name in colours]][:, ::-1].cumsum(1)[:, ::-1]
        layers = [(_REST, np.ones(len(steps))), *zip(colours.values(), stacked.T, strict=True)]
        labels = [(self._classes[label], flag) for label, flag in zip(means.argmax(1), flagged, strict=True)]
        return {
            "number": number,
            "place": track.place,
            "during": f"{_clock(track.first, 1)} to {_clock(track.last, 1)}",
            "frames": track.labels.total(),
            "shares": [(name, count / track.labels.total()) for name, count in track.labels.most_common(4)],
            "flagged": int(sums[:, -2].sum()),
            "areas": [(colour, area(heights)) for colour, heights in layers],
            "spans": [
                {
                    "x": at[steps[first]],
                    "width": round(at[steps[last] + 1] - at[steps[first]], 1),
                    "colour": colours.get(name, _REST),
                    "flagged": flag,
                    "title": f"{name}, {_clock(edges[steps[first]], 1)} to {_clock(edges[steps[last] + 1], 1)}",
                }
                for (name, flag), first, last in spans(labels)
            ],
        }


def _edges(times: list[float | None]) -> np.ndarray:
    """A frame stands for the time until the next, and the last for as long as a usual one."""
    seconds = np.unique([time for time in times if time is not None] or [0.0])
    last = float(np.median(np.diff(seconds))) if len(seconds) > 1 else 0.1
    return np.append(seconds[:: -(-len(seconds) // _STEPS)], seconds[-1] + last)


def _ticks(length: float) -> list[tuple[float, str]]:
    """The share of the width, and the text. Long clips get round minutes."""
    unit = 60 if length > 300 else 1
    values = MaxNLocator(7, steps=[1, 2, 3, 5, 10], integer=length > 5).tick_values(0, length / unit)
    return [
        (time / length, _clock(time, 0 if length > 5 else 2))
        for value in values
        if (time := value * unit) < length * 0.98
    ]


def _clock(seconds: float, digits: int) -> str:
    minutes, rest = divmod(round(seconds, digits), 60)
    hours, minutes = divmod(int(minutes), 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{rest:0{2 + digits + bool(digits)}.{digits}f}"
