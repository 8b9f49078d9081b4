"""Turning the rows of a source that name video files into rows for their frames."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from fewlabel.data import limits
from fewlabel.data.catalogue import CLIP, IS_VIDEO, Catalogue
from fewlabel.data.findings import Ledger
from fewlabel.data.pixels.decoding import in_batches
from fewlabel.data.video.clips import Clip, open_clip
from fewlabel.errors import FewlabelError
from fewlabel.runtime.progress import bar, counted

FPS = 5.0
"""Unless the user says otherwise. An expression lasts a few such frames, and a face moves little between two."""


def with_frames(found: Catalogue, fps: float) -> Catalogue:
    """A clip's row is repeated for each sampled frame. A row that names one frame, as our tables do, stays one."""
    rows = found.rows
    whole = rows.filter(IS_VIDEO, pl.col("stamp") != 0)["key"].unique(maintain_order=True).to_list()
    named = [path for path in rows.select(CLIP.drop_nulls().unique()).to_series() if Path(path).is_file()]
    if not (clips := _opened(list(dict.fromkeys(whole + named)))):
        return found
    if len(rows) == 1 and whole and clips[whole[0]].index is None:
        problem = clips[whole[0]].problem
        advice = " Cut it into shorter clips, or scale it down." if "limit" in problem else ""
        raise FewlabelError(f"Cannot use {whole[0]}: {problem}.{advice}")

    sampled, total = [], 0
    for path in whole:
        sampled.append(numbers := clips[path].sampled(fps))
        if (total := total + len(numbers)) > limits.TABLE_ROWS:
            raise FewlabelError(
                f"At {fps:g} a second, these videos give more than the limit of {limits.TABLE_ROWS:,} frames. "
                "Give a lower --fps, or name fewer videos."
            )
    form = found.form
    if whole:
        frames = pl.DataFrame({"key": whole, "frame": [pl.Series(numbers, dtype=pl.Int64) for numbers in sampled]})
        rows = rows.join(frames, on="key", how="left", maintain_order="left").explode("frame")
        rows = rows.with_columns(key=pl.concat_str("key", "frame", separator="#", ignore_nulls=True)).drop("frame")
        form += counted(len(whole), ", with {n} video{|s}") * (len(found.rows) > 1) + f" at --fps {fps:g}"
    stamps = (
        clips[path].stamp(key) if path in clips else stamp
        for key, path, stamp in rows.select("key", CLIP, "stamp").rows()
    )
    rows = rows.with_columns(stamp=pl.Series(stamps, dtype=pl.UInt64))

    ledger = Ledger()
    cut = [clip for clip in clips.values() if clip.index and clip.problem]
    ledger.note("cut_videos", len(cut), "{n} {video ends|videos end} too early.", "read as far as possible")
    return replace(
        found, form=form, rows=rows, packs={**found.packs, **clips}, findings=[*found.findings, *ledger.findings]
    )


def _opened(paths: list[str]) -> dict[str, Clip]:
    clips: dict[str, Clip] = {}
    if paths:
        with bar("Listing frames", len(paths)) as advance:
            for clip in in_batches(lambda batch: open_clip(batch[0]), paths, most=1):
                clips[clip.name] = clip
                advance(1)
    return clips
