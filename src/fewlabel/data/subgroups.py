"""The subgroup of each image for ``evaluate --by``: from a table's column, from file names, or from a list."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from fewlabel.data import limits
from fewlabel.data.catalogue import CLIP, HAS_SUBJECT, Catalogue
from fewlabel.data.labels.roles import Reader
from fewlabel.data.readers import name_patterns
from fewlabel.data.readers.columns import Table
from fewlabel.data.readers.folder_tables import tables_among
from fewlabel.data.readers.sources import Source, open_source, path_of, title_of
from fewlabel.data.readers.tables import as_text
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.progress import listed
from fewlabel.runtime.shell import command

By = str | Sequence[Any]
"""A column, several with commas between them, a pattern for file names, or a value for each image."""

BLANK = "(blank)"


def read_test_rows(source: Source, by: By | None, reader: Reader) -> pl.DataFrame:
    """The test rows of ``source``, with the column ``subgroup`` if ``by`` is given."""
    settings = reader.settings
    try:
        rows = reader.read(source, "test")
    except FewlabelError:
        if not isinstance(by, str) or "{" in by:
            raise
        # The column may have been taken for labels. Readers know that a column of subjects holds none.
        reader.settings = _as_subject(settings, by)
        rows = reader.read(source, "test").drop("subject")
        rows = _joined(rows, open_source(source, settings, labels_needed=False).rows.select("key", "subject"))
    if by is None:
        return rows
    if not isinstance(by, str):
        parts = [_listed(reader.opened[-1].rows, by)]
    elif "{" in by:
        parts = [_by_pattern(rows, by)]
    elif (whole := _column(source, by, settings, rows)) is not None:
        parts = [whole]
    else:
        parts = [_required(source, name.strip(), settings, rows, reader.opened[-1]) for name in by.split(",")]
    values = [_joined(rows.select("key"), part.select("key", value=pl.nth(1)))["value"] for part in parts]
    return rows.with_columns(subgroup=pl.concat_str([one.fill_null(BLANK) for one in values], separator=", "))


def refuse_too_many(subgroups: pl.Series) -> None:
    count = subgroups.n_unique()
    if count > limits.SUBGROUPS or count == len(subgroups) > 20:
        most = f"more than the limit of {limits.SUBGROUPS:,}" if count > limits.SUBGROUPS else "one for each image"
        raise FewlabelError(f"--by gives {count:,} groups, {most}. Add a column of coarser ones, such as age bands.")


def _joined(rows: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    return rows.join(values.drop_nulls().unique("key", keep="first"), on="key", how="left", maintain_order="left")


def _as_subject(settings: DataSettings, column: str) -> DataSettings:
    return settings.model_copy(update={"subject": column})


def _listed(rows: pl.DataFrame, values: Sequence[Any]) -> pl.DataFrame:
    if not hasattr(values, "__len__") or len(values) != len(rows):
        raise FewlabelError(f"by takes a column's name, or one value for each of the {len(rows):,} images.")
    texts = [as_text(value.item() if hasattr(value, "item") else value).strip() or None for value in values]
    return rows.select("key", value=pl.Series(texts, dtype=pl.String))


def _by_pattern(rows: pl.DataFrame, pattern: str) -> pl.DataFrame:
    fields = re.findall(r"\{([a-z_]+)\}", pattern)
    values = name_patterns.extract(rows["name"], pattern, fields[0] if len(fields) == 1 else "group")
    if values.is_null().all():
        raise FewlabelError(f"--by '{pattern}' matches no file name, such as '{rows['name'][0]}'.")
    return rows.select("key", value=values)


def _column(source: Source, name: str, settings: DataSettings, rows: pl.DataFrame) -> pl.DataFrame | None:
    """Each key's cell in the source's own table, or in a table that lies in its folder."""
    for place in source, *_tables_in(source):
        with suppress(FewlabelError):  # a stray table
            found = open_source(place, _as_subject(settings, name), labels_needed=False)
            values = found.rows.filter(HAS_SUBJECT, pl.col("key").is_in(rows["key"].implode())).select("key", "subject")
            if len(values) and _has_column(found, place, name, settings):
                return values
    return None


def _has_column(found: Catalogue, source: Source, name: str, settings: DataSettings) -> bool:
    """Or else the subjects are the source's own, as KDEF's are."""
    if any(Table(path, facts.header, []).find(name) is not None for path, facts in found.tables.items()):
        return True
    unasked = open_source(source, settings.model_copy(update={"subject": None}), labels_needed=False)
    return not found.rows["subject"].equals(unasked.rows["subject"])


def _tables_in(source: Source) -> list[Path]:
    folder = path_of(source)
    return tables_among(folder, [file.name for file in folder.iterdir()]) if folder and folder.is_dir() else []


def _required(source: Source, name: str, settings: DataSettings, rows: pl.DataFrame, found: Catalogue) -> pl.DataFrame:
    if (values := _column(source, name, settings, rows)) is not None:
        return values
    clip = pl.when(CLIP.is_not_null()).then(pl.col("name").str.replace(r"#\d+$", ""))
    known = {"subject": pl.when(HAS_SUBJECT).then("subject"), "clip": clip}
    if name in known and len(own := rows.select("key", value=known[name]).drop_nulls()):
        return own
    titles = [title for facts in found.tables.values() for title in facts.header if title]
    advice = (
        f"It has: {listed(titles, 30)}."
        if titles
        else f"Name a table that has it, or take groups from file names, as in {command('--by', '{group}_*')}."
    )
    raise FewlabelError(f"{title_of(source)} has no column '{name}' with values for its test images. {advice}")
