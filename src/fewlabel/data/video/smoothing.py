"""Averaging the probabilities of a video's rows over time, for each track."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, tee
from typing import Any

import numpy as np

from fewlabel.errors import FewlabelError

Row = list[Any]


def smoothed(rows: Iterable[Row], header: Sequence[str], seconds: float) -> Iterator[Row]:
    """The rows of ``predictions.csv``, each with the mean of its track within ``seconds / 2`` on either side.

    The window is centred, so a change is not reported late. Only the rows within it are held in memory.
    """
    if "seconds" not in header:
        raise FewlabelError("--smooth averages over the frames of a video, and there is none among these images.")
    if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
        raise FewlabelError(f"--smooth takes a number of seconds, such as 1, not {seconds}.")
    at = {name: place for place, name in enumerate(header)}
    stretch, latest = 0, ("", math.inf)

    def stretch_of(row: Row) -> int:
        """Changes with the clip, and wherever time does not run forward."""
        nonlocal stretch, latest
        clip, time = row[at["path"]].rpartition("#")[0], row[at["seconds"]]
        stretch += time is None or clip != latest[0] or time < latest[1]
        latest = clip, math.inf if time is None else time
        return stretch

    return (row for _, part in groupby(rows, stretch_of) for row in _averaged(part, at, seconds / 2 + 1e-6))


def _averaged(rows: Iterator[Row], at: dict[str, int], reach: float) -> Iterator[Row]:
    classes = [name[2:] for name in at if name.startswith("p_")]
    scores, time = slice(at[f"p_{classes[0]}"], at[f"p_{classes[-1]}"] + 1), at["seconds"]
    sums: dict[object, Any] = defaultdict(int)

    def series(row: Row) -> object:
        """Frames that are unlike the training images are averaged only with each other."""
        return row[at["track"]] if "track" in at else None, row[at["problem"]]

    def count(row: Row, sign: int) -> None:
        if row[at["label"]] is not None:
            sums[series(row)] += sign * np.array([*row[scores], 1])

    ahead, middle, behind = tee(rows, 3)
    coming, leaving = next(ahead, None), next(behind)
    for row in middle:
        if row[time] is None or row[at["label"]] is None:
            yield row
            if row[time] is None:
                continue
        while coming is not None and coming[time] <= row[time] + reach:
            count(coming, 1)
            coming = next(ahead, None)
        while leaving[time] < row[time] - reach:
            count(leaving, -1)
            leaving = next(behind)
        if row[at["label"]] is not None:
            total, row = sums[series(row)], list(row)
            row[scores] = mean = np.abs(total[:-1] / total[-1]).round(6).tolist()
            row[at["label"]], row[at["confidence"]] = classes[int(np.argmax(mean))], max(mean)
            yield row
