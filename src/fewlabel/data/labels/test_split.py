"""Taking a share of the labelled images: as the labels to train on, or as the test set."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from fewlabel.analysis.clusters import clusters, joined
from fewlabel.data.catalogue import Pack
from fewlabel.data.checks import copies, variants
from fewlabel.data.checks.screening import FINE
from fewlabel.data.findings import Ledger
from fewlabel.data.labels.votes import BY_PERSON, HAS_LABEL
from fewlabel.data.pixels.pixel_ranges import find_ranges
from fewlabel.data.pixels.store import Store
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.seeds import generator


def within_share(order: str, share: float) -> pl.Expr:
    """The first ``share`` of each class by the column ``order``, and at least one. A larger share holds a smaller."""
    return pl.col(order).rank().over("label") <= (pl.len().over("label") * share).round().clip(1)


def picture_numbers(rows: pl.DataFrame, packs: Mapping[str, Pack], settings: DataSettings) -> np.ndarray:
    """For each row, the first that shows the same picture. Only pixels decide, so all backbones get one test set."""
    numbers = np.arange(len(rows))
    if settings.near_copies:
        store = Store(packs, variants.SIDE, settings.faces, find_ranges(settings.pixel_range, packs, [rows], []))
        decoded = store.add(rows).with_columns(number=numbers).filter(FINE)
        images = store.images(decoded)
        near = clusters(len(decoded), copies.near_pairs(store.thumbnails(decoded)))
        found, readable = joined(images.groups, near, variants.find_variants(images)), decoded["number"].to_numpy()
        labels = decoded["label"].rank("dense").to_numpy().astype(np.int64)
        uniform = np.isin(found, found[copies.look_alikes(near, labels)])
        numbers[readable] = np.where(uniform, readable, readable[found])
    return numbers


def cut_test_share(
    rows: pl.DataFrame, share: float, ledger: Ledger, pictures: Callable[[pl.DataFrame], np.ndarray] | None = None
) -> pl.DataFrame:
    """The labelled rows that become the test set: whole subjects and ``pictures``, and the same for every seed."""
    rows = rows.filter(HAS_LABEL, BY_PERSON).sort("key")
    rng, places = generator("test share"), np.arange(len(rows))
    first = pictures(rows) if pictures else places
    if rows["subject"].is_null().all():
        leaders = rows.with_columns(place=places, draw_order=rng.permutation(len(rows))).filter(first == places)
        test = rows.filter(np.isin(first, leaders.filter(within_share("draw_order", share))["place"]))
        message = "{n} {image was|images were} set aside for testing, picture by picture: no subjects are known "
        message += "(see --subject)."
    else:
        names = rows.select(pl.coalesce("subject", "key")).to_series()
        group = pl.lit(names.gather(joined(first, names.rank("dense").to_numpy())))
        sizes = rows.group_by(group.alias("group")).len().sort("group")
        sizes = sizes[rng.permutation(len(sizes))]
        count = 1 + int(np.abs(sizes["len"].cum_sum().to_numpy() - share * len(rows)).argmin())
        test = rows.filter(group.is_in(sizes["group"].head(count).implode()))
        message = f"{{n}} image{{|s}}, of {count:,} of the {len(sizes):,} subjects, {{was|were}} set aside for testing."
    if emptied := sorted(set(rows["label"]) - set(apart_from(rows, test)["label"])):
        raise FewlabelError(f"test_share={share} leaves nothing to train on in the class '{emptied[0]}'.")
    ledger.note("test_share", len(test), message, "never trained on")
    return test


def apart_from(rows: pl.DataFrame, test: pl.DataFrame) -> pl.DataFrame:
    """``rows`` without the test images, and without any other image of their subjects."""
    same_subject = pl.col("subject").is_in(test["subject"].drop_nulls().implode()).fill_null(False)
    return rows.filter(~pl.col("key").is_in(test["key"].implode()), ~same_subject)
