"""Images for a trained model: to predict on, or to be scored on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.analysis.clusters import clusters
from fewlabel.data.catalogue import Pack, fetch
from fewlabel.data.checks import survey
from fewlabel.data.checks.groups import same_source, same_value
from fewlabel.data.checks.screening import FINE, decoded, scorable
from fewlabel.data.findings import Ledger
from fewlabel.data.images import Images
from fewlabel.data.labels.roles import Reader
from fewlabel.data.labels.votes import held_out
from fewlabel.data.loading import labelled_images
from fewlabel.data.pixels.decoding import Decoded, decode, in_batches
from fewlabel.data.pixels.faces import all_faces
from fewlabel.data.pixels.pictures import NO_FACE, Unreadable
from fewlabel.data.pixels.pixel_ranges import PixelRanges, find_ranges
from fewlabel.data.pixels.store import Store
from fewlabel.data.readers.sources import Source, path_of, title_of
from fewlabel.data.readers.tables import IN_MEMORY
from fewlabel.data.settings import DataSettings
from fewlabel.data.subgroups import By, read_test_rows, refuse_too_many
from fewlabel.data.video.clips import Clip
from fewlabel.data.video.streaming import Shot, shots
from fewlabel.data.video.tracks import Tracks
from fewlabel.runtime.progress import finding_line, say

BOX_COLUMNS = ("face", "x", "y", "width", "height")


@dataclass(frozen=True)
class Chunk:
    """A row for each input. With faces, a row for each face, and one for each photograph without any."""

    keys: list[str]
    problems: list[str]
    """Empty where all is well."""
    boxes: list[tuple[int, int, int, int, int] | None] | None
    """With faces, ``BOX_COLUMNS`` for each row that has a face. Faces count from 1, largest first."""
    images: Images
    """The rows without a problem, in order."""
    inputs: int
    """How many inputs these rows cover."""
    moments: list[tuple[float | None] | tuple[float | None, int | None]] | None = None
    """Where any input is a video, the seconds of each row, and with faces its track."""

    @cached_property
    def cells(self) -> list[tuple[Any, ...]]:
        """The values of ``Inputs.columns`` for each row."""
        nothing = [()] * len(self.keys)
        boxes = [box or (None,) * len(BOX_COLUMNS) for box in self.boxes] if self.boxes else nothing
        return [(*moment, *box) for moment, box in zip(self.moments or nothing, boxes, strict=True)]


@dataclass(frozen=True)
class Inputs:
    keys: list[str]
    paths: list[Path]
    """The file or folder that the user named, if any."""
    side: int
    faces: bool
    packs: Mapping[str, Pack]
    ranges: PixelRanges

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def clips(self) -> dict[str, Clip]:
        return {name: pack for name, pack in self.packs.items() if isinstance(pack, Clip)}

    @property
    def columns(self) -> tuple[str, ...]:
        """What says where in its file a row lies."""
        return (*self._moment_columns, *(BOX_COLUMNS if self.faces else ()))

    @property
    def _moment_columns(self) -> tuple[str, ...]:
        return ("seconds", "track")[: 1 + self.faces] if self.clips else ()

    def chunks(self, count: int) -> Iterator[Chunk]:
        """Decode ``count`` inputs at a time. No pixels are kept, in memory or in the store."""
        if not self.clips:
            yield from self._still_chunks(self.keys, count)
            return
        tracks: dict[str, Tracks] = defaultdict(Tracks)
        for are_frames, keys in groupby(self.keys, lambda key: self.clip_of(key) is not None):
            if are_frames:
                stream = chain.from_iterable(
                    shots(clip, list(frames), self.side, tracks[clip.name] if self.faces else None)
                    for clip, frames in groupby(keys, self.clip_of)
                    if clip
                )
                while some := list(islice(stream, count)):
                    yield self._frame_chunk(some)
            else:
                timeless: Any = (None,) * len(self._moment_columns)
                for chunk in self._still_chunks(list(keys), count):
                    yield replace(chunk, moments=[timeless] * len(chunk.keys))

    def clip_of(self, key: str) -> Clip | None:
        name, _, number = key.rpartition("#")
        return self.clips.get(name) if number.isdecimal() else None

    def _frame_chunk(self, some: list[Shot]) -> Chunk:
        rows = [(shot, place) for shot in some for place in range(len(shot.pictures) or 1)]
        batch = replace(Decoded.empty(len(rows), self.side), problems=[shot.problem for shot, _ in rows])
        for row, (shot, place) in enumerate(rows):
            if shot.pictures:
                batch.fill([row], shot.pictures[place][None])
        chunk = replace(self._chunk([shot.key for shot, _ in rows], [batch]), inputs=len(some))
        if not self.faces:
            return replace(chunk, moments=[(shot.seconds,) for shot in some])
        return replace(
            chunk,
            boxes=[(place + 1, *shot.boxes[place]) if shot.boxes else None for shot, place in rows],
            moments=[(shot.seconds, shot.tracks[place] if shot.tracks else None) for shot, place in rows],
        )

    def _still_chunks(self, every_key: list[str], count: int) -> Iterator[Chunk]:
        for start in range(0, len(every_key), count):
            keys = every_key[start : start + count]
            yield (
                self._face_chunk(keys)
                if self.faces
                else self._chunk(keys, list(decode(keys, self.packs, self.side, False, self.ranges)))
            )

    def _chunk(self, keys: list[str], batches: list[Decoded]) -> Chunk:
        problems = [problem for batch in batches for problem in batch.problems]
        fine = np.flatnonzero([not problem for problem in problems])
        pixels, hashes = np.concatenate([b.pixels for b in batches]), np.concatenate([b.hashes for b in batches])
        images = Images.unlabelled(np.array(keys, object)[fine], hashes[fine], self.side, [pixels], 0 * fine, fine)
        return Chunk(keys, problems, None, images, len(keys))

    def _face_chunk(self, keys: list[str]) -> Chunk:
        def crop(batch: Sequence[str]) -> tuple[Decoded, list[tuple[int, int, int, int, int] | None]]:
            (key,), problem = batch, NO_FACE
            cached = not key.startswith(IN_MEMORY)  # a camera's frames never come again
            try:
                faces = all_faces(fetch(key, self.packs), self.side, self.ranges.of(key), cached)
            except Unreadable as error:
                faces, problem = [], str(error)
            if not faces:
                return replace(Decoded.empty(1, self.side), problems=[problem]), [None]
            rows = Decoded.empty(len(faces), self.side)
            for row, (_, picture) in enumerate(faces):
                rows.fill([row], picture[None])
            return rows, [(number, *box) for number, (box, _) in enumerate(faces, 1)]

        found = list(in_batches(crop, keys, most=1))
        row_keys = [key for key, (_, boxes) in zip(keys, found, strict=True) for _ in boxes]
        chunk = self._chunk(row_keys, [rows for rows, _ in found])
        return replace(chunk, boxes=[box for _, boxes in found for box in boxes], inputs=len(keys))


@dataclass(frozen=True)
class TestSet:
    images: Images
    subgroups: list[str]
    """Of each image, if any were asked for."""
    left_out: dict[str, int]
    """How many images of each subgroup could not be used."""


def open_images(source: Source, settings: DataSettings, side: int) -> Inputs:
    """Every image of a source, whatever its label or split."""
    reader = Reader(settings)
    rows, path = reader.read(source, "input"), path_of(source)
    keys, ranges = (
        rows["key"].unique(maintain_order=True).to_list(),
        find_ranges(settings.pixel_range, reader.packs, [], [rows]),
    )
    return Inputs(keys, [path] if path else [], side, settings.faces, reader.packs, ranges)


def load_labelled(source: Source, classes: Sequence[str], settings: DataSettings, side: int) -> Images:
    """What a run would take from ``source`` as its test set, with labels that index ``classes``."""
    return load_test_set(source, classes, settings, side).images


def load_test_set(
    source: Source, classes: Sequence[str], settings: DataSettings, side: int, by: By | None = None
) -> TestSet:
    reader, ledger, title = Reader(settings), Ledger(), title_of(source)
    rows = held_out(read_test_rows(source, by, reader), classes, settings, "test", title, ledger)
    if by is not None:
        refuse_too_many(rows["subgroup"])
    store = Store(reader.packs, side, settings.faces, find_ranges(settings.pixel_range, reader.packs, [], [rows]))
    rows = decoded(rows, store, settings)
    survey.note_unusable([rows], ledger)
    left_out = {} if by is None else dict(sorted(rows.filter(~FINE)["subgroup"].value_counts().rows()))
    rows = scorable(rows, "test", ledger)
    for finding in reader.findings + ledger.findings:
        say(finding_line(finding))
    groups = clusters(len(rows), np.concatenate([same_value(rows["hash"]), same_source(rows)]))
    images = replace(labelled_images(rows, store, list(classes)), groups=groups)
    return TestSet(images, [] if by is None else rows["subgroup"].to_list(), left_out)
