"""Groups: the images that must never lie on both sides of a split."""

import numpy as np
import polars as pl

from fewlabel.analysis.clusters import clusters, joined
from fewlabel.data.catalogue import CLIP
from fewlabel.data.checks import copies
from fewlabel.data.findings import Ledger
from fewlabel.data.labels.votes import class_numbers
from fewlabel.data.pixels.store import Store
from fewlabel.data.settings import DataSettings


def find_groups(
    parts: list[pl.DataFrame], store: Store, classes: list[str], settings: DataSettings, ledger: Ledger
) -> np.ndarray:
    """A group for each row of the labelled, pool, validation and test ``parts``, one after the other."""
    rows = pl.concat([part.select("key", "hash", "segment", "place", "subject", "label") for part in parts])
    training = len(parts[0]) + len(parts[1])
    links = [same_value(rows["hash"])]
    if settings.near_copies:
        near = copies.near_pairs(store.thumbnails(rows))
        cluster = clusters(len(rows), near)
        # Only training labels may shape the training folds, and only held-out labels the held-out groups.
        labels, is_training = class_numbers(rows, classes).to_numpy(), np.arange(len(rows)) < training
        generic = np.where(
            is_training,
            copies.look_alikes(cluster, np.where(is_training, labels, -1)),
            copies.look_alikes(cluster, np.where(is_training, -1, labels)),
        )
        links.append(near[~generic[near].any(axis=1)])
        distinct = len(np.unique(clusters(len(rows), np.concatenate(links))[:training]))
        count = rows["hash"].head(training).n_unique() - distinct
        message = "{n} training {image is a near copy|images are near copies} of another."
        ledger.note("near_copies", count, message, "kept, in one fold with it")
        message = "{n} labelled {image looks|images look} almost the same as most of {its|their} class. If these are "
        message += "frames of one recording, an estimate from them is too high."
        ledger.note("uniform_classes", int(generic[: len(parts[0])].sum()), message, "not treated as copies")
    return clusters(len(rows), np.concatenate([*links, same_source(rows)]))


def linking_pairs(rows: pl.DataFrame, store: Store, settings: DataSettings) -> list[tuple[str, str]]:
    """The keys of images that have different subjects but are copies, or share the column ``picture``."""
    groupings = [rows["picture"].to_numpy(), rows["hash"].to_numpy()]
    if settings.near_copies:
        groupings.append(clusters(len(rows), copies.near_pairs(store.thumbnails(rows))))
    named = rows.with_columns(copy=joined(*groupings)).drop_nulls("subject")
    named = named.with_columns(first=pl.col("key").first().over("copy"))
    return named.filter(pl.col("subject") != pl.col("subject").first().over("copy")).select("first", "key").rows()


def same_source(rows: pl.DataFrame) -> np.ndarray:
    """Pairs of places that connect the rows of each subject, and the frames of each clip."""
    return np.concatenate([same_value(rows["subject"]), same_value(rows.select(CLIP).to_series())])


def same_value(values: pl.Series) -> np.ndarray:
    """Pairs of places that connect all the places with one value."""
    table = values.to_frame("value").with_row_index().drop_nulls()
    pairs = table.filter(pl.col("value").is_duplicated()).select("index", first=pl.col("index").min().over("value"))
    return pairs.to_numpy().astype(np.int64).reshape(-1, 2)
