"""From what sources say to one label for each image."""

from collections.abc import Sequence

import polars as pl

from fewlabel.data.findings import Ledger
from fewlabel.data.labels.answers import is_unclassed, without_label
from fewlabel.data.labels.names import class_names
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.progress import listed

HAS_LABEL = pl.col("label").is_not_null()
BY_PERSON = pl.col("label_source") != "model"

_STRAY_SHARE = 0.005
"""Test images of classes that training lacks are skipped unasked below this share, which bounds the error it makes."""


def part_for(role: str, rows: pl.DataFrame, title: str) -> pl.DataFrame:
    """The rows of a source that serve in ``role``: all of them, unless the source has splits."""
    split = pl.col("split")
    if rows["split"].drop_nulls().n_unique() < 2:
        return rows
    if role == "labelled":
        return rows.filter(split.fill_null("train") == "train")
    if role == "pool":
        return rows.filter((split.fill_null("train") == "train") | ~HAS_LABEL)
    for name in ("test", "validation") if role == "test" else ("validation",):
        if len(part := rows.filter(split == name, HAS_LABEL)):
            return part
    raise FewlabelError(f"{title} has splits, but no labelled {role} split.")


def with_classes(
    rows: pl.DataFrame, classes: Sequence[str], settings: DataSettings, role: str, ledger: Ledger
) -> pl.DataFrame:
    """Spell one source's labels as ``classes`` does, and leave out the classes that the user drops."""
    counts = dict(rows["label"].drop_nulls().value_counts().iter_rows())
    names = class_names(counts, classes, settings)
    if dropped := [name for name, new in names.items() if new is None]:
        is_dropped = pl.col("label").is_in(dropped).fill_null(False)
        ledger.exclude(rows.filter(is_dropped), role, "its class is dropped")
        rows = rows.filter(~is_dropped)
    changed = {name: new for name, new in names.items() if new not in (None, name)}
    return rows.with_columns(pl.col("label").replace(changed)) if changed else rows


def vote(rows: pl.DataFrame, image: str) -> pl.DataFrame:
    """Add to labelled rows, of which those with equal ``image`` show one image, the outcome of their vote.

    ``wins`` marks the rows that carry the majority's label. A person outvotes any number of models.
    """
    counts = BY_PERSON | ~BY_PERSON.any().over(image)
    rows = rows.with_columns(counts=counts).with_columns(votes=pl.col("counts").sum().over(image, "label"))
    rows = rows.with_columns(leads=pl.col("counts") & (pl.col("votes") == pl.col("votes").max().over(image)))
    return rows.with_columns(
        tied=pl.col("label").filter("leads").n_unique().over(image) > 1,
        disputed=pl.col("label").filter("counts").n_unique().over(image) > 1,
        voters=pl.col("counts").sum().over(image),
    ).with_columns(wins=pl.col("leads") & ~pl.col("tied"))


def one_row_each(rows: pl.DataFrame, role: str, ledger: Ledger) -> pl.DataFrame:
    """Merge the rows that name one image. The majority's label stands, and a tie sets the image aside."""
    repeated = rows["key"].is_duplicated()
    if not repeated.any():
        return rows
    again = rows.filter(repeated).with_columns(
        pl.col("subject").drop_nulls().first().over("key"), pl.col("stamp", "changed").max().over("key")
    )
    voted = vote(again.filter(HAS_LABEL), "key")
    images = voted.unique("key", maintain_order=True)
    several, disputed, tied = images.filter(pl.col("voters") > 1), images.filter("disputed"), images.filter("tied")
    if len(disputed):
        rate = len(disputed) / len(several)
        message = f"Of the {role} images with several labels, {{n}} ({rate:.1%}) {{has|have}} labels that disagree."
        ledger.note("label_disagreement", len(disputed), message, "the majority's label is used", rate)
    ledger.note("label_ties", len(tied), f"The labels of {{n}} {role} image{{|s}} are tied.", "set aside")
    ledger.exclude(tied, role, "its labels are tied")

    # Of the winning rows, one from a random sample says most, and an answer to a chosen question least.
    ranked = voted.filter("wins").sort(pl.col("sampled") == "", pl.col("label_source") != "given", maintain_order=True)
    unlabelled = again.join(voted, on="key", how="anti", maintain_order="left")
    merged = pl.concat([ranked.select(rows.columns), unlabelled]).unique("key", keep="first", maintain_order=True)
    return pl.concat([rows.filter(~repeated), merged]).sort("key")


def held_out(
    rows: pl.DataFrame, classes: Sequence[str], settings: DataSettings, role: str, title: str, ledger: Ledger
) -> pl.DataFrame:
    """The rows of a test or validation source that can be scored: labelled by a person, with one of ``classes``."""
    rows = with_classes(rows, classes, settings, role, ledger)
    rows = one_row_each(without_label(rows, is_unclassed(classes)), role, ledger)
    ledger.exclude(rows.filter(~HAS_LABEL), role, "it has no label")
    by_model = rows.filter(HAS_LABEL, ~BY_PERSON)
    ledger.exclude(by_model, role, "a model made its label")
    ledger.note(
        "model_labels", len(by_model), f"A model made the label{{|s}} of {{n}} {role} image{{|s}}.", "not scored"
    )
    rows = rows.filter(HAS_LABEL, BY_PERSON)
    if rows.is_empty():
        reason = "A model made all the labels" if len(by_model) else "There are no labels"
        raise FewlabelError(f"{reason} in {title}, so nothing can be scored on it.")

    known = pl.col("label").is_in(list(classes))
    strays = rows.filter(~known)
    names = listed(sorted(strays["label"].unique()))
    if len(strays) == len(rows):
        raise FewlabelError(
            f"{title} shares no class with the training data: it has {names}, not {listed(classes)}. "
            "Match them with --set \"rename_classes={old='new'}\"."
        )
    if len(strays) >= _STRAY_SHARE * len(rows) and not settings.shared_classes:
        raise FewlabelError(
            f"{title} has classes that the training data lacks: {names} ({len(strays):,} of {len(rows):,} images). "
            "To score only the shared classes, add --set shared_classes=true."
        )
    ledger.exclude(strays, role, "the training data lacks its class")
    message = f"{{n}} of {len(rows):,} {role} images {{is of a class|are of classes}} that the training data lacks"
    ledger.note("unknown_classes", len(strays), message, "not scored", names=names)
    return rows.filter(known)


def class_numbers(rows: pl.DataFrame, classes: Sequence[str]) -> pl.Series:
    numbers = {name: number for number, name in enumerate(classes)}
    return rows["label"].replace_strict(numbers, default=-1, return_dtype=pl.Int64).fill_null(-1)
