"""Published sets that are plain folders, and are known only by how their files are named."""

from collections.abc import Callable

import polars as pl

from fewlabel.data.catalogue import Catalogue
from fewlabel.data.readers.published.expressions import RAF_NUMBERS

_KDEF = r"(?i)(?:^|/)[AB]([FM]\d\d)(AF|AN|DI|HA|NE|SA|SU|V|H)(?:FL|HL|S|HR|FR)?\.JPG$"
_KDEF_AVERAGE = r"(?i)(?:^|/)AKDEF/"
_KDEF_CLASSES = {
    "AF": "afraid",
    "AN": "angry",
    "DI": "disgusted",
    "HA": "happy",
    "NE": "neutral",
    "SA": "sad",
    "SU": "surprised",
    "V": "sad",
    "H": "surprised",  # AF31V and AM31H are the publisher's two misnamed files
}
_RAF = r"(?:^|/)[1-7]/(?:train|test)_\d+(?:_aligned)?\.jpg$"
_FER = r"(?:^|/)(?:Training|PublicTest|PrivateTest)_\d+\.jpg$"


def refine(rows: pl.DataFrame, by_layout: Callable[[], Catalogue]) -> Catalogue:
    """Read ``rows`` by their layout, and add whatever their names tell."""
    names = rows["name"]
    if _mostly(names, _KDEF):
        return _kdef(rows, by_layout)
    found = by_layout()
    first = names.head(1)
    if _mostly(names, _RAF) and set(found.rows["label"].drop_nulls()) == set(RAF_NUMBERS):
        return Catalogue("RAF-DB in class folders", found.rows.with_columns(pl.col("label").replace(RAF_NUMBERS)))
    if (
        first.str.contains(_FER).all()
        and found.rows["split"].eq("test").any()
        and names.str.contains("/PrivateTest_").any()
    ):
        public = (pl.col("split") == "test") & pl.col("name").str.contains("/PublicTest_")
        split = pl.when(public).then(pl.lit("validation")).otherwise("split")
        return Catalogue("FER2013 in class folders", found.rows.with_columns(split=split))
    return found


def _mostly(names: pl.Series, pattern: str) -> bool:
    """A stray or renamed file must not hide what a set is."""
    return bool(names.gather_every(len(names) // 100 + 1).str.contains(pattern).mean() > 0.5)  # type: ignore[operator]


def _kdef(rows: pl.DataFrame, by_layout: Callable[[], Catalogue]) -> Catalogue:
    """The subject leaves out the first letter, which is the session: AF01 and BF01 are one woman."""
    name = pl.col("name")
    subject = "kdef-" + name.str.extract(_KDEF, 1).str.to_uppercase()
    as_published = rows["name"].str.contains(r"(?i)(?:^|/)[AB][FM]\d\d/|^[^/]*$").any()
    if not as_published:  # sorted into folders by someone, whose labels and splits stand
        return Catalogue("KDEF in class folders", by_layout().rows.with_columns(subject=subject))
    label = name.str.extract(_KDEF, 2).str.to_uppercase().replace(_KDEF_CLASSES)
    return Catalogue("KDEF", rows.filter(~name.str.contains(_KDEF_AVERAGE)).with_columns(label=label, subject=subject))
