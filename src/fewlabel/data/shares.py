"""Taking a share of the labelled images: as the labels to train on, or as the test set."""

import numpy as np
import polars as pl

from fewlabel.data.findings import Ledger
from fewlabel.data.labelling import BY_PERSON, HAS_LABEL
from fewlabel.draws import generator
from fewlabel.errors import FewlabelError


def within_share(luck: str, share: float) -> pl.Expr:
    """The first ``share`` of each class by the column ``luck``, and at least one. A larger share holds a smaller."""
    return pl.col(luck).rank().over("label") <= (pl.len().over("label") * share).round().clip(1)


def cut_test_share(rows: pl.DataFrame, share: float, ledger: Ledger) -> pl.DataFrame:
    """The labelled rows that become the test set: whole subjects, and the same ones for every seed."""
    rows = rows.filter(HAS_LABEL, BY_PERSON).sort("key")
    rng = generator("test share")
    if rows["subject"].is_null().all():
        test = rows.with_columns(luck=rng.permutation(len(rows))).filter(within_share("luck", share)).drop("luck")
        message = (
            "{n} {image was|images were} set aside for testing, one by one: no subjects are known (see --subject)."
        )
    else:
        group = pl.coalesce("subject", "key")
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
