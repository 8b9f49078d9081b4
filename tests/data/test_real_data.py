"""Known values of real data sets. These tests are skipped where the data is not at hand."""

from collections import Counter

from data.making import listing, write

import fewlabel
from fewlabel.data.readers.tables import read_table


def test_fer2013s_known_faults_and_the_faces_table_as_its_test_set(real_data):
    root = next(real_data("fer2013").glob("**/train")).parent
    counts = {one["kind"]: one["count"] for one in fewlabel.check(root / "train", test=root / "test")["findings"]}
    kinds = "exact_copies", "conflicting_labels", "blank", "test_copies"
    assert [counts[kind] for kind in kinds] == [1236, 39, 11, 280]
    legend = next(real_data("faces").glob("**/legend.csv"))
    assert listing(root / "train", test=legend).counts.test == 12_749  # all but nine of contempt


def test_ferplus_counts(real_data, tmp_path):
    votes = next(real_data("ferplus-votes").glob("**/fer2013new.csv"))
    table = read_table(votes)
    named = Counter(usage for usage, name in zip(table["Usage"], table["Image name"], strict=True) if name)
    assert list(named.values()) == [28_561, 3_579, 3_574]
    write(tmp_path / "fer2013.csv", "emotion,pixels,Usage\n" + "".join(f"0,0,{usage}\n" for usage in table["Usage"]))
    counts = listing(votes, images=tmp_path).counts
    assert (counts.labelled, counts.validation, counts.test) == (25_060, 3_199, 3_153)
