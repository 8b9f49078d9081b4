"""The first look at the sources: enough to refuse bad input and to plan a run, with next to nothing decoded."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from xxhash import xxh3_128

from fewlabel.data.catalogue import CLIP, READING_ORDER, fetch
from fewlabel.data.images import Images
from fewlabel.data.labels.roles import DRAWABLE, Roles, Sources, assign_roles
from fewlabel.data.loading import Data, load, pool_beside
from fewlabel.data.pixels.decoding import WORKERS, Decoded, decode
from fewlabel.data.pixels.pictures import Unreadable, size_of
from fewlabel.data.pixels.pixel_ranges import find_ranges
from fewlabel.data.pixels.store import Store
from fewlabel.data.readers.sources import Source, path_of
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

__all__ = ["Counts", "Data", "Listing", "Source", "Sources", "list_sources"]

_AFFORDABLE = 120  # seconds for all the frames of videos; a sample of more is priced as picked at random
_FACE_SIDE = 224  # a face in an ordinary photograph seldom has fewer pixels, and no backbone of ours wants more


@dataclass(frozen=True)
class Counts:
    """Images in each role, before any is found unreadable or a copy."""

    labelled: int
    pool: int
    validation: int
    test: int


class Listing:
    def __init__(self, roles: Roles, settings: DataSettings, paths: list[Path]) -> None:
        self.roles = roles
        training, held = [roles.labelled, roles.pool], [roles.validation, roles.test]
        self._ranges = find_ranges(settings.pixel_range, roles.packs, training, held)
        self.settings = settings.model_copy(update={"pixel_range": self._ranges.shared})
        """With the range of pixel values that was found, for the model to keep."""
        self.classes = roles.classes
        self.mirror = roles.mirror
        """False where a mirror image would mean something else, as with digits."""
        self.paths = paths
        """Every file and folder that the user named as input."""

    @cached_property
    def _parts(self) -> list[pl.DataFrame]:
        """The rows that a run would take as labelled, pool, validation and test, if all of them were usable."""
        roles, labelled = self.roles, self.roles.labelled
        if (wanted := self.settings.labels_per_class) is not None:
            labelled = labelled.filter(~DRAWABLE | (pl.col("draw_order").rank().over("label", DRAWABLE) <= wanted))
        return [labelled, pool_beside(roles, labelled, labelled, self.settings), roles.validation, roles.test]

    @cached_property
    def counts(self) -> Counts:
        return Counts(*map(len, self._parts))

    @cached_property
    def classes_without_labels(self) -> list[str]:
        """Those that only their names tell of."""
        return sorted(set(self.classes) - set(self._parts[0]["label"]))

    def stored_hashes(self, side: int) -> list[np.ndarray]:
        """For each of those four parts, what the store already knows of its images."""
        return list(map(self.store(side).hashes, self._parts))

    @cached_property
    def fingerprint(self) -> str:
        """Changes when a file, a label or a split does."""
        digest = xxh3_128()
        for rows in self._by_role().values():
            digest.update(rows.sort("key").write_csv().encode())
        return digest.hexdigest()

    def facts(self) -> pl.DataFrame:
        """What is known of each image without decoding it, and the ``role`` that it is listed for."""
        return pl.concat(rows.with_columns(role=pl.lit(role)) for role, rows in self._by_role().items())

    def _by_role(self) -> dict[str, pl.DataFrame]:
        facts = "key", "stamp", "label", "label_source", "sampled", "subject"
        return {role: getattr(self.roles, role).select(facts) for role in ("labelled", "pool", "validation", "test")}

    @cached_property
    def natural_side(self) -> int:
        """The side of a square with the area of a typical training image."""
        if self.settings.faces:
            return _FACE_SIDE
        sides = []
        for keys in self._training_keys(15):
            for key in keys:
                with suppress(Unreadable):
                    sides.append(np.prod(size_of(fetch(key, self.roles.packs))) ** 0.5)
            if sides:
                break
        return max(1, round(np.median(sides)))

    def sample(self, count: int, side: int) -> np.ndarray:
        """The pixels of ``count`` training images, some of them repeated if there are fewer."""
        pictures: list[np.ndarray] = []
        for keys in self._training_keys(count):
            for batch in self._decode(keys, side):
                pictures += [
                    pixels for pixels, problem in zip(batch.pixels, batch.problems, strict=True) if not problem
                ]
            if pictures:
                break
        return np.stack([pictures[number % len(pictures)] for number in range(count)])

    def seconds_per_image(self, side: int) -> float:
        """The wall-clock cost of decoding one image that is not in the store yet, measured on a few."""
        self.sample(1, side)  # pays for imports
        if (in_order := self._seconds_per_frame(side)) is not None:
            return in_order
        count, seconds = WORKERS, 0.0
        for size in WORKERS, 8 * WORKERS, 128 * WORKERS:
            keys = next(self._training_keys(size))
            if self.settings.faces:  # the faces of the seeded sample may be the only ones that were detected before
                keys = pl.concat([self.roles.labelled["key"], self.roles.pool["key"]]).shuffle().head(size).to_list()
            start = time.perf_counter()
            count = sum(len(batch.problems) for batch in self._decode(keys, side))
            if (seconds := time.perf_counter() - start) > 0.05:
                break
        return seconds / count

    def _seconds_per_frame(self, side: int) -> float | None:
        """Frames cost far less in order than when picked at random. None unless the run can afford to read them all."""
        rows = pl.concat(part.select("key") for part in self._parts[:2])
        frames = rows.filter(CLIP.is_not_null()).sort(READING_ORDER)["key"]
        if len(frames) <= len(rows) / 2:
            return None
        start = time.perf_counter()
        count = sum(len(batch.problems) for batch in self._decode(frames.head(8 * WORKERS).to_list(), side))
        seconds = (time.perf_counter() - start) / count
        is_whole = not self.counts.pool and not self.settings.draws_labels
        return seconds if is_whole or seconds * len(frames) < _AFFORDABLE else None

    def load(self, side: int, pool_limit: int | None = None) -> Data:
        """Decode and check the labelled, validation and test images, and the first ``pool_limit`` of the pool."""
        return load(self.roles, self.settings, self._ranges, side, pool_limit)

    def readable(self, rows: pl.DataFrame, side: int) -> Images:
        """Those of these rows that can be decoded, without any check."""
        store = self.store(side)
        return store.images(store.add(rows).filter(pl.col("problem") == ""))

    def store(self, side: int) -> Store:
        return Store(self.roles.packs, side, self.settings.faces, self._ranges)

    def _decode(self, keys: list[str], side: int) -> Iterator[Decoded]:
        return decode(keys, self.roles.packs, side, self.settings.faces, self._ranges)

    def _training_keys(self, count: int) -> Iterator[list[str]]:
        """A seeded sample of the training images; then others, for a caller who could read none of those."""
        labelled, pool = self.roles.labelled.sort("draw_order")["key"], self.roles.pool["key"]
        from_pool = min(len(pool), count * len(pool) // (len(pool) + len(labelled)))
        yield sorted([*labelled.head(count - from_pool), *pool.head(from_pool)])
        kind, others = ("labelled", labelled) if len(labelled) else ("unlabelled", pool)
        for start in range(0, min(len(others), 1000), 20):
            yield others.slice(start, 20).to_list()
        problem = next(self._decode([others[0]], 8)).problems[0]
        raise FewlabelError(f"None of the {kind} images can be used. For example, {others[0]}: {problem}.")


def list_sources(sources: Sources, settings: DataSettings, seed: int) -> Listing:
    roles = assign_roles(sources, settings, seed)
    named = (*sources.labelled, *sources.unlabelled, sources.validation, sources.test)
    paths = [path for source in named if source is not None and (path := path_of(source)) is not None]
    return Listing(roles, settings, paths + ([Path(settings.images).resolve()] if settings.images else []))
