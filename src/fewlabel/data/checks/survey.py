"""Counting what is wrong with the decoded images, for the findings."""

import difflib
import re

import polars as pl

from fewlabel.data.catalogue import HAS_SUBJECT
from fewlabel.data.checks import copies
from fewlabel.data.checks.screening import FINE, among
from fewlabel.data.findings import NO_ACTION, Ledger
from fewlabel.data.labels.votes import BY_PERSON
from fewlabel.data.pixels.pictures import NO_FACE, NO_MAIN_FACE
from fewlabel.data.settings import DataSettings
from fewlabel.runtime.progress import listed

_LEFT_OUT = "left out of training"


def note_unusable(parts: list[pl.DataFrame], ledger: Ledger) -> None:
    problems = pl.concat([rows.filter(~pl.col("readable"))["problem"] for rows in parts])
    faceless = int(problems.is_in([NO_FACE, NO_MAIN_FACE]).sum())
    ledger.note("unreadable", len(problems) - faceless, "{n} image{|s} cannot be read.", "skipped")
    message = "{n} {photograph shows|photographs show} no face, or several and no clear main one."
    ledger.note("no_face", faceless, message, "skipped")


def note_copies(
    labelled: pl.DataFrame, pool: pl.DataFrame, held: dict[str, pl.DataFrame], settings: DataSettings, ledger: Ledger
) -> None:
    """Counts are of all the training images that were read, whatever else is wrong with them."""

    def action(switch: bool, text: str) -> str:
        return text if switch else NO_ACTION

    training = pl.concat([rows.filter("readable").select("hash", "blank", "likeness") for rows in (labelled, pool)])
    message = "{n} training {image is|images are} blank."
    ledger.note("blank", int(training["blank"].sum()), message, action(settings.drop_blank, _LEFT_OUT))
    repeats = len(training) - training["hash"].n_unique()
    message = "{n} training {image repeats|images repeat} another one exactly."
    ledger.note("exact_copies", repeats, message, action(settings.drop_copies, "one of each is kept"))

    repeated = labelled.filter(pl.col("readable"), BY_PERSON, pl.col("hash").is_duplicated())
    conflicts = int((repeated.group_by("hash").agg(pl.col("label").n_unique())["label"] > 1).sum())
    settled = action(settings.drop_conflicts, "the majority's label is used, and ties are set aside")
    message = "{n} group{|s} of exact copies {carries|carry} conflicting labels."
    ledger.note("conflicting_labels", conflicts, message, settled)

    for role, rows in held.items():
        leaked = len(rows.filter(among(training["hash"])))
        message = f"{{n}} {role} {{image has|images have}} an exact copy among the training images."
        ledger.note(f"{role}_copies", leaked, message, action(settings.drop_leaks, f"the copies are {_LEFT_OUT}"))
    inexact = training.filter(~among(pl.concat([rows["hash"] for rows in held.values()])))["likeness"]
    message = "{n} training {image is|images are} a test or validation image, resized or saved again."
    ledger.note(
        "resaved_test_copies", int((inexact == copies.SAME).sum()), message, action(settings.drop_leaks, _LEFT_OUT)
    )
    message = "{n} training {image is a near copy|images are near copies} of a test or validation image, "
    message += "which can flatter the score."
    kept = len(labelled.filter(FINE, pl.col("likeness") == copies.NEAR))
    cost = "empty a class" if settings.drop_near_leaks else "cost a label (drop_near_leaks=true drops those too)"
    spared = f", but for {kept:,} that would {cost}" if kept else ""
    handled = action(settings.drop_leaks, _LEFT_OUT + spared)
    ledger.note("near_test_copies", int((inexact == copies.NEAR).sum()), message, handled)


def note_subjects(labelled: pl.DataFrame, pool: pl.DataFrame, held: dict[str, pl.DataFrame], ledger: Ledger) -> None:
    trained = pl.concat([rows.filter(FINE)["subject"] for rows in (labelled, pool)]).drop_nulls().unique()
    for role, rows in held.items():
        subjects = rows["subject"].drop_nulls().unique()
        kind, new = ("subjects", "people") if len(rows.filter(HAS_SUBJECT)) else ("videos", "videos")
        message = f"{{n}} of {len(subjects):,} {role} {kind} {{is|are}} in the training images too, so the score says "
        message += f"little about new {new}."
        ledger.note(f"{role}_subjects", int(subjects.is_in(trained.implode()).sum()), message, NO_ACTION)
    if any(len(rows.filter(FINE, HAS_SUBJECT)) for rows in (labelled, pool)):
        message = "{n} labelled {image has|images have} no subject, while others do."
        ledger.note("no_subject", labelled.filter(FINE)["subject"].null_count(), message, "each counts as a subject")


def note_rare_classes(labelled: pl.DataFrame, ledger: Ledger) -> None:
    """Rare means a tenth of the largest class or less, or under five labels where others have twice as many."""
    counts = dict(sorted(labelled["label"].value_counts().rows()))
    most = max(counts.values())
    rare = [name for name, count in counts.items() if count <= most / (2 if count < 5 else 10)]
    common = [name for name in counts if name not in rare]

    def described(name: str) -> str:
        """A mistyped label makes a class of its own. Numbered classes resemble each other without any slip."""
        close = (
            difflib.get_close_matches(name, common, 1, 0.75) if counts[name] < 3 and not re.search(r"\d", name) else []
        )
        return f"{name} ({counts[name]:,}" + (f", perhaps a slip for {close[0]})" if close else ")")

    message = f"Rare {{class|classes}}, beside the largest with {most:,} labels"
    action = "kept; see the recall for each class, and label more of these"
    ledger.note("rare_classes", len(rare), message, action, names=listed(list(map(described, rare))))
