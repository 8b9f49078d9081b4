"""Decoded images on disk, so that each is decoded once.

Each source has a folder of segments. A segment is written whole under a name of its own and never changed, so
processes need no lock to share the store, and a kill costs only the segment being written. It holds ``n`` pictures,
then their ``n`` thumbnails, then their ``n`` records.
"""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from xxhash import xxh3_64_hexdigest

from fewlabel.data.catalogue import READING_ORDER, Pack
from fewlabel.data.images import Images
from fewlabel.data.pixels.decoding import THUMBNAIL, Decoded, decode
from fewlabel.data.pixels.pictures import NO_FACE, NO_MAIN_FACE
from fewlabel.data.pixels.pixel_ranges import PixelRanges
from fewlabel.runtime.cache_files import SOURCE_NOTE
from fewlabel.runtime.files import PRIVATE, cache_folder, replacing, write_text, writing
from fewlabel.runtime.progress import bar

_VERSION = 3  # raise it whenever the same file would decode to other pixels
_RECORD = np.dtype([("stamp", "<u8"), ("hash", "<u8"), ("blank", "?"), ("problem", "u1")])
_LASTING = ("", NO_FACE, NO_MAIN_FACE)  # any other problem may pass, and is cheap to meet again
_SEGMENT_BYTES = 1 << 30
_SEGMENT_SECONDS = 30.0


def source_folder(source: str) -> Path:
    """Where the store keeps what came from ``source``, a resolved path."""
    return cache_folder("images") / xxh3_64_hexdigest(source.encode())


def stored_hashes(source: str | Path) -> np.ndarray:
    """The pixel hashes of one source's decoded images, at every side. The feature cache knows them by these."""
    hashes = [np.zeros(0, np.uint64)]
    for path in source_folder(str(Path(source).resolve())).glob(f"v{_VERSION}-*/*.images"):
        with suppress(OSError, ValueError):
            start = path.stat().st_size - int(path.name.partition("-")[0]) * _RECORD.itemsize
            hashes.append(np.fromfile(path, _RECORD, offset=start)["hash"])
    return np.concatenate(hashes)


@dataclass(frozen=True)
class _Segment:
    pixels: np.ndarray
    thumbnails: np.ndarray
    records: np.ndarray


class Store:
    """The store as one command sees it: at one side, with or without face crops."""

    def __init__(self, packs: Mapping[str, Pack], side: int, faces: bool, ranges: PixelRanges | None = None) -> None:
        self.packs, self.side, self.faces, self.ranges = packs, side, faces, ranges or PixelRanges()
        self._segments: list[_Segment] = []
        self._opened: set[Path] = set()

    def consult(self, rows: pl.DataFrame) -> None:
        """From now on, use what was decoded for the sources of ``rows``, whichever source names the same files."""
        for home in rows["home"].unique(maintain_order=True):
            for path in sorted(self._folder(home).glob("*.images")):
                with suppress(OSError, ValueError):  # cleared meanwhile, or cut short: its images are decoded again
                    self._open(path)

    def add(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Decode those of ``rows`` that are new. Adds the columns hash, blank, problem, segment and place."""
        self.consult(rows)
        stamps = self.ranges.stamps(rows)
        found, columns = self._look_up(stamps)
        problems: dict[str, str] = {}
        if not found.all():
            new = rows.filter(~found).unique("key").sort(READING_ORDER)
            _let_settle(new["changed"].to_numpy())
            with bar("Decoding images", len(new)) as advance:
                for (home,), part in new.group_by("home", maintain_order=True):
                    problems |= self._decode(part, home, advance)
            found, columns = self._look_up(stamps)
        rows = rows.with_columns(**columns)
        if problems:
            rows = rows.with_columns(problem=pl.col("key").replace_strict(problems, default=pl.col("problem")))
        return rows

    def hashes(self, rows: pl.DataFrame) -> np.ndarray:
        """Of the pixels of those rows that are decoded already, and 0 for the others."""
        self.consult(rows)
        return self._look_up(self.ranges.stamps(rows))[1]["hash"].to_numpy()

    def images(self, rows: pl.DataFrame) -> Images:
        """The pictures of ``rows``, which ``add`` returned without a problem."""
        keys, hashes, numbers, places = (rows[name].to_numpy() for name in ("key", "hash", "segment", "place"))
        return Images.unlabelled(keys, hashes, self.side, [part.pixels for part in self._segments], numbers, places)

    def thumbnails(self, rows: pl.DataFrame) -> Images:
        return replace(self.images(rows), side=THUMBNAIL, blocks=tuple(part.thumbnails for part in self._segments))

    def _folder(self, home: str) -> Path:
        return source_folder(home) / f"v{_VERSION}-{self.side}{'-faces' if self.faces else ''}"

    def _open(self, path: Path) -> None:
        if path in self._opened:
            return
        self._opened.add(path)
        count = int(path.name.partition("-")[0])
        ends = np.cumsum([3 * self.side**2, 3 * THUMBNAIL**2, _RECORD.itemsize]) * count
        pixels, thumbnails, records = np.split(np.asarray(np.memmap(path, mode="r", shape=ends[-1])), ends[:-1])
        pixels = pixels.reshape(count, self.side, self.side, 3)
        self._segments.append(
            _Segment(pixels, thumbnails.reshape(count, THUMBNAIL, THUMBNAIL, 3), records.view(_RECORD))
        )

    def _look_up(self, stamps: np.ndarray) -> tuple[np.ndarray, dict[str, pl.Series]]:
        nothing = np.zeros(1, _RECORD)  # what a stamp that is not in the store finds
        records = np.concatenate([*(part.records for part in self._segments), nothing])
        order = np.argsort(records["stamp"])
        asked = np.argsort(stamps)  # a search for sorted values stays within the processor's cache
        at = np.empty_like(asked)
        at[asked] = order[np.searchsorted(records["stamp"][order], stamps[asked]).clip(max=len(order) - 1)]
        found = (records["stamp"][at] == stamps) & (stamps != 0)
        at[~found] = len(records) - 1
        starts = np.cumsum([0, *(len(part.records) for part in self._segments)])
        segment = np.searchsorted(starts, at, side="right") - 1
        columns = {"hash": records["hash"][at], "blank": records["blank"][at], "segment": segment}
        series = {name: pl.Series(values) for name, values in {**columns, "place": at - starts[segment]}.items()}
        return found, {**series, "problem": pl.Series(_LASTING).gather(records["problem"][at])}

    def _decode(self, rows: pl.DataFrame, home: str, advance: Callable[[int], None]) -> dict[str, str]:
        """Write ``rows`` into new segments, and return the problems of those that could not be read."""
        keys, stamps = rows["key"].to_list(), self.ranges.stamps(rows)
        problems: dict[str, str] = {}

        def batches() -> Iterator[_Segment]:
            start = 0
            for batch in decode(keys, self.packs, self.side, self.faces, self.ranges):
                span = slice(start, start := start + len(batch.problems))
                named = zip(keys[span], batch.problems, strict=True)
                problems.update((key, problem) for key, problem in named if problem not in _LASTING)
                advance(len(batch.problems))
                if len((part := _lasting(batch, stamps[span])).records):
                    yield part

        stream, folder = batches(), self._folder(home)
        for first in stream:
            with writing(folder):
                folder.parent.mkdir(PRIVATE, parents=True, exist_ok=True)
                write_text(folder.parent / SOURCE_NOTE, home)
                self._open(_write_segment(folder, first, stream))
        return problems


def _lasting(batch: Decoded, stamps: np.ndarray) -> _Segment:
    records = np.zeros(len(stamps), _RECORD)
    # A file that appeared only after it was listed has no stamp, and so is stored where nobody will look.
    records["stamp"], records["hash"], records["blank"] = stamps, batch.hashes, batch.blank
    if not any(batch.problems):
        return _Segment(batch.pixels, batch.thumbnails, records)
    keep = np.array([problem in _LASTING for problem in batch.problems])
    records["problem"][keep] = [_LASTING.index(problem) for problem in batch.problems if problem in _LASTING]
    return _Segment(batch.pixels[keep], batch.thumbnails[keep], records[keep])


def _write_segment(folder: Path, first: _Segment, more: Iterator[_Segment]) -> Path:
    """Write ``first``, and as much of ``more`` as one segment takes."""
    unnamed = folder / f"{uuid.uuid4().hex}.partial"
    deadline = time.monotonic() + _SEGMENT_SECONDS
    thumbnails, records = [], []
    with replacing(unnamed) as temporary, temporary.open("wb") as file:
        part: _Segment | None = first
        while part is not None:
            file.write(part.pixels.data)
            thumbnails.append(part.thumbnails)
            records.append(part.records)
            part = next(more, None) if file.tell() < _SEGMENT_BYTES and time.monotonic() < deadline else None
        file.writelines(block.tobytes() for block in (*thumbnails, *records))
    return unnamed.replace(folder / f"{sum(map(len, records))}-{unnamed.stem}.images")


def _let_settle(changed: np.ndarray) -> None:
    """Wait out the file system's clock tick, within which a second change would leave a file's stamp the same."""
    newest = int(changed.max())
    tick = 0.02 if newest % 10_000_000 else 2.0  # FAT and some network drives count in whole seconds
    time.sleep(min(tick, max(0.0, newest / 1e9 + tick - time.time())))
