"""What a run read, image by image, so that a resumed run can tell whether anything that matters has changed.

Time stamps alone would not do: restoring a file from a backup, or making it read-only, changes them too.
"""

import numpy as np
import polars as pl

from fewlabel.data.listing import Data, Listing

_FACTS = ("role", "label", "label_source", "sampled", "subject")


def inventory(listing: Listing, data: Data) -> pl.DataFrame:
    """A row for each listed image. Those that the run uses also have their pixels' hash, and their place in it."""
    parts = data.labelled, data.pool, data.validation, data.test
    used = pl.DataFrame(
        {
            "key": pl.Series([key for part in parts for key in part.keys], dtype=pl.String),
            "hash": np.concatenate([part.hashes for part in parts]),
        }
    )
    return listing.facts().join(used.with_row_index("place").unique("key", keep="first"), on="key", how="left")


def first_change(before: pl.DataFrame, now: pl.DataFrame) -> str | None:
    """In words, the likeliest cause of any difference between two inventories."""

    def lacking(rows: pl.DataFrame, others: pl.DataFrame, *columns: str) -> pl.DataFrame:
        return rows.join(others, on=["key", *columns], how="anti", nulls_equal=True)

    for rows, change in (
        (lacking(before, now), "is gone"),
        (lacking(now, before), "is new"),
        (pl.concat([lacking(before, now, *_FACTS), lacking(now, before, *_FACTS)]), "has another label or role"),
        (lacking(lacking(now, before, "stamp"), before, "hash"), "has changed"),
        (lacking(now, before, "hash", "place"), "comes in another order (a sorted table?), or cannot be read"),
    ):
        if len(rows):
            return f"{rows.sort('key')['key'][0]} {change}"
    return None
