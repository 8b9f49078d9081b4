"""Seeded properties of augmentation, splits, thresholds and the table reader, beside those in each part's own tests."""

import csv

import numpy as np
import polars as pl
import torch
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.analysis.precision import Evidence, certify, labels_needed
from fewlabel.augment import ctaugment
from fewlabel.augment.views import Contrastive, Strong, Weak
from fewlabel.data.catalogue import make_rows
from fewlabel.data.findings import Ledger
from fewlabel.data.labels.test_split import apart_from, cut_test_share
from fewlabel.data.readers.label_tables import read_label_table
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError

SEEDS = st.integers(0, 2**32 - 1)
VIEWS = [Weak, Strong, Contrastive, lambda mirror: ctaugment.CTAugment.from_scores(mirror, ctaugment.initial_scores())]


@given(st.sampled_from(VIEWS), st.booleans(), st.integers(1, 9), st.integers(4, 40), SEEDS)
def test_a_view_depends_on_an_image_and_its_draw_alone(kind, mirror, count, side, seed):
    rng, view = np.random.default_rng(seed), kind(mirror)
    images = torch.from_numpy(rng.integers(0, 256, (count, side, side, 3), np.uint8)).permute(0, 3, 1, 2)
    uniforms, before = rng.random((count, view.draws), np.float32), images.clone()
    rows = rng.integers(count, size=rng.integers(1, 9))
    result = view(images, uniforms)
    assert (result.shape, result.dtype) == (images.shape, torch.uint8)
    assert torch.equal(view(images[rows], uniforms[rows]), result[rows])
    assert torch.equal(images, before)


@given(st.integers(6, 30), st.floats(0.05, 0.5), SEEDS)
def test_a_test_share_parts_no_subject_and_loses_no_image(subjects, share, seed):
    rng = np.random.default_rng(seed)
    people = [f"person {number}" for number in range(subjects) for _ in range(2 * rng.integers(1, 4))]
    rows = make_rows([str(key) for key in range(len(people))], subject=people, label=["a", "b"] * (len(people) // 2))
    test = cut_test_share(rows, share, Ledger())
    rest = apart_from(rows, test)
    assert not set(test["subject"]) & set(rest["subject"])
    assert sorted(pl.concat([test, rest])["key"]) == sorted(rows["key"])
    assert abs(len(test) - share * len(rows)) <= 6
    assert test.equals(cut_test_share(rows[rng.permutation(len(rows))], share, Ledger()))


@given(st.integers(1, 400), st.floats(0.6, 1), st.sampled_from([0.7, 0.9, 0.95]), SEEDS)
def test_a_certified_threshold_is_borne_out_by_enough_labels(count, skill, precision, seed):
    rng = np.random.default_rng(seed)
    scores, pool = rng.random(count).round(2), rng.random(2000).round(2)
    right = rng.random(count) < skill + (1 - skill) * scores
    threshold = certify(Evidence(scores, right, np.ones(count), np.arange(count)), pool, precision)
    order = rng.permutation(count)
    assert threshold == certify(Evidence(scores[order], right[order], np.ones(count), order), pool, precision)
    if np.isfinite(threshold):
        assert right[scores >= threshold].mean() > precision
        assert (scores >= threshold).sum() >= labels_needed(precision)


LABELS = st.lists(st.text("ab07é猫 ,;|\"'<=-", min_size=1, max_size=5).map(str.strip), min_size=1, max_size=12)


@given(LABELS, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_labels_are_read_as_typed_however_the_table_is_saved(tmp_path_factory, labels, mark, end, encoding):
    labels = [label.lstrip("' ") for label in labels]  # a leading quote is how a spreadsheet marks text
    table = tmp_path_factory.mktemp("table") / "labels.csv"
    names = [f"{number}.png" for number in range(len(labels))]
    for name in names:
        (table.parent / name).touch()
    with table.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=mark, lineterminator=end).writerows(
            [("Class", "File"), *zip(labels, names, strict=True)]
        )
    rows = read_label_table(table, DataSettings(), labels_needed=True).rows
    assert rows.select("name", "label").rows() == [
        (name, label or None) for name, label in zip(names, labels, strict=True)
    ]


@given(
    st.sampled_from([".csv", ".json", ".xlsx", ".parquet"]),
    st.lists(st.sampled_from([*'",;\n{}[]:\0#/', "path", "label", "a.png", "data"])),
)
def test_any_content_is_read_or_refused_in_words(tmp_path_factory, ending, pieces):
    table = tmp_path_factory.mktemp("table") / f"labels{ending}"
    table.write_text("".join(pieces))
    (table.parent / "a.png").touch()
    try:
        assert len(read_label_table(table, DataSettings(), labels_needed=True).rows)
    except FewlabelError as error:
        assert str(table) in str(error)  # noqa: PT017
