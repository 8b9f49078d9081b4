"""Finding one range of pixel values for all the deep pictures of a command, from a sample of each source."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from fewlabel.data.catalogue import CLIP, Pack, fetch
from fewlabel.data.pixels.depth import Levels
from fewlabel.data.pixels.pictures import Unreadable, is_deep, to_values
from fewlabel.data.readers.tables import IN_MEMORY
from fewlabel.data.settings import PixelRange
from fewlabel.runtime.array_cache import remembered
from fewlabel.runtime.progress import say

_MANY = 8  # fewer pictures may all be dark by chance
_HEADERS, _MEASURED = 200, 64  # of each source: files of each extension that are opened, and pictures that are decoded


@dataclass(frozen=True)
class PixelRanges:
    shared: PixelRange = "auto"
    """It stays ``auto`` if no deep picture was seen. Any that the samples missed is then judged alone."""
    apart: Mapping[str, PixelRange] = field(default_factory=dict)
    """By key, for the sources that are in other units."""
    arrays: str = ""
    """The values of the deep arrays in memory, whose stamps do not tell fractions from values up to 255."""

    def of(self, key: str) -> PixelRange:
        return self.apart.get(key, self.shared)

    def stamps(self, rows: pl.DataFrame) -> np.ndarray:
        """What the store knows ``rows`` by: another range gives other pixels."""
        stamps = rows["stamp"].to_numpy()
        if self.shared == "auto" and not self.apart:
            return stamps
        ranges = [self.of(key) for key in rows["key"]]
        salts = {one: 0 if one == "auto" else xxh3_64_intdigest(f"{one}{self.arrays}".encode()) for one in set(ranges)}
        return np.where(stamps == 0, stamps, stamps ^ np.array([salts[one] for one in ranges], np.uint64))


def find_ranges(
    setting: PixelRange, packs: Mapping[str, Pack], training: Sequence[pl.DataFrame], others: Sequence[pl.DataFrame]
) -> PixelRanges:
    """The ``training`` rows, labelled ones first, decide an open setting. The ``others`` only follow."""
    sources = _deep_sources(training, packs)
    if setting == "auto" and sources:
        (rows, first), *rest = sources
        alike = [levels for _, levels in rest if not levels.in_other_units(*first.pixel_range())]
        levels = Levels.joined([first, *alike])
        # Beside labelled pictures of 8 bits, which are never stretched, dark ones must stay dark.
        setting = levels.pixel_range(stretch=levels.pictures >= _MANY and rows["key"][0] in training[0]["key"])
    sources += _deep_sources(others, packs)
    if sources and not isinstance(setting, str):
        say(f"Pictures of more than 8 bits are read with {_described(setting)}.")
    apart: dict[str, PixelRange] = {}
    for rows, levels in sources:
        title = "in memory" if rows["home"][0] == IN_MEMORY else f"of {rows['home'][0]}"
        values = f"The pictures {title} have values from {levels.low:g} to {levels.high:g}"
        if setting == "type":
            used = 0.0, levels.type_white
        elif setting == "auto" or levels.in_other_units(*setting):
            apart |= dict.fromkeys(rows["key"], used := levels.pixel_range())
            say(f"{values}, unlike those for training, and are read with {_described(used)}.")
        else:
            used = setting
        if (fault := _misfit(levels, *used)) and (own := levels.pixel_range(stretch=True)) != used:
            advice = f"give --set pixel_range={own[0]:g},{own[1]:g}" if len(sources) == 1 else "save all on one scale"
            say(f"{values}, and so are {fault}. If that is not how they should look, {advice}")
    arrays = [levels for rows, levels in sources if rows["key"][0].startswith(IN_MEMORY)]
    return PixelRanges(setting, apart, repr(arrays))


def _described(pixel_range: tuple[float, float]) -> str:
    return f"{pixel_range[0]:g} as black and {pixel_range[1]:g} as white"


def _misfit(levels: Levels, black: float, white: float) -> str:
    span = white - black
    if levels.high > white + span / 2 or levels.low < black - span / 2:
        return "clipped"
    if levels.high < black + span / 8:
        return "nearly black"
    return "nearly flat" if levels.pictures >= _MANY and levels.high - levels.low < span / 8 else ""


def _deep_sources(parts: Sequence[pl.DataFrame], packs: Mapping[str, Pack]) -> list[tuple[pl.DataFrame, Levels]]:
    """The rows of each source that has deep pictures, in the order of ``parts``, and the values of a sample."""
    if not parts:
        return []
    key = pl.col("key")
    rows = pl.concat(part.select("key", "stamp", "home") for part in parts)
    rows = rows.filter(pl.col("stamp") != 0, ~key.str.contains(r"(?i)\.jpe?g$"), CLIP.is_null())
    rows = rows.with_columns(array=pl.when(key.str.starts_with(IN_MEMORY)).then(key.str.extract("^(.*)#")))
    found = []
    for _, source in rows.group_by("home", "array", maintain_order=True):
        if len(deep := _deep_sample(source.unique("key").sort("key"), packs)) and (levels := _measured(deep, packs)):
            found.append((source, Levels.joined(levels)))
    return found


def _deep_sample(rows: pl.DataFrame, packs: Mapping[str, Pack]) -> pl.DataFrame:
    def deep(key: str) -> bool:
        with suppress(Unreadable):
            return is_deep(fetch(key, packs) if key.rpartition("#")[0] in packs else key)
        return False

    pack = packs.get(rows["key"][0].rpartition("#")[0])
    if pack and not pack.name.startswith(IN_MEMORY) and not deep(f"{pack.name}#0"):
        return rows.clear()  # reaching into all parts of a large Parquet file would mean reading all of it
    kinds = rows.with_columns(ending=pl.col("key").str.extract(r"\.(\w+)$")).partition_by("ending")
    opened = pl.concat(_spread(kind, _MEASURED if pack else _HEADERS) for kind in kinds)
    return _spread(opened.filter(pl.Series([deep(key) for key in opened["key"]])), _MEASURED)


def _spread(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)]


def _measured(rows: pl.DataFrame, packs: Mapping[str, Pack]) -> list[Levels]:
    def measure() -> np.ndarray:
        levels = []
        for key in rows["key"]:
            with suppress(Unreadable):
                levels.append(Levels.of(to_values(fetch(key, packs), 0)))
        return np.array(levels, np.float64)

    in_memory = rows["key"][0].startswith(IN_MEMORY)
    name = f"levels-{xxh3_64_hexdigest(rows['stamp'].to_numpy().tobytes())}"
    return [Levels(*row) for row in (measure() if in_memory else remembered(name, measure)).tolist()]
