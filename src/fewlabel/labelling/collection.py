"""The images of one sitting, and the labels that came with them. Nothing is decoded yet."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from fewlabel.annotation.check import TOKEN
from fewlabel.annotation.check_files import keys_of
from fewlabel.data.catalogue import Pack, fetch
from fewlabel.data.labels.roles import Reader, Sources, assign_roles
from fewlabel.data.labels.votes import BY_PERSON
from fewlabel.data.pixels.faces import main_face
from fewlabel.data.pixels.pictures import Unreadable, to_pixels
from fewlabel.data.pixels.pixel_ranges import PixelRanges, find_ranges
from fewlabel.data.readers.sources import Source
from fewlabel.data.readers.tables import RelativePaths
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.labelling.store import Store
from fewlabel.labelling.views import Picture
from fewlabel.runtime.progress import finding_line, say

_LARGEST = 4096  # of an original's longer side, as it is shown


@dataclass(frozen=True)
class Listed:
    """What the sources name now."""

    rows: pl.DataFrame
    """A catalogue row for each image, with ``in_pool``, which is false for a labelled image from elsewhere."""
    given: dict[str, str]
    """A person's label, by key. A source of images to label may have labels too, but those are never read."""
    classes: list[str]
    """Those of the given labels."""
    tried: int
    """The promises that were tried for before the given labels were written."""
    packs: dict[str, Pack]
    settings: DataSettings

    @staticmethod
    def of(images: Sequence[Source], labelled: Sequence[Source], settings: DataSettings, role: str) -> "Listed":
        reader = Reader(settings)
        rows = pl.concat(reader.read(source, role).with_columns(in_pool=True) for source in images)
        given, classes, tried, packs, findings = {}, list[str](), 0, reader.packs, reader.findings
        if labelled:
            roles = assign_roles(Sources(labelled), settings, 0)
            known = pl.concat([roles.labelled.drop("draw_order"), roles.unclassed]).filter(BY_PERSON)
            given, classes, packs = dict(known.select("key", "label").rows()), roles.classes, roles.packs | packs
            tried = max(
                (int(match[2]) for token in known["sampled"].unique() if (match := TOKEN.fullmatch(token))), default=0
            )
            rows, findings = pl.concat([rows, known.with_columns(in_pool=False)]), findings + roles.ledger.findings
        for line in dict.fromkeys(map(finding_line, findings)):
            say(line)
        return Listed(rows.unique("key", keep="first", maintain_order=True), given, classes, tried, packs, settings)


class Collection:
    """Arrays with a row for each image that the folder has ever known. A row's number is the image's id."""

    def __init__(self, listed: Listed, store: Store, folder: Path) -> None:
        self.packs, self.settings = listed.packs, listed.settings
        known = keys_of(folder, store.paths()).tolist()
        is_new = ~listed.rows["key"].is_in(known)
        if known and not (~is_new & listed.rows["in_pool"]).any():
            raise FewlabelError(
                f"{folder} holds the answers about other images, such as {known[0]}. If those have moved, move them "
                "back, or move this folder along with them. Otherwise choose another --out."
            )
        new = listed.rows.filter(is_new)["key"].sort().to_list()
        store.add_images(list(map(RelativePaths(folder), new)))
        self.joined = int((is_new & listed.rows["in_pool"]).sum()) if known else 0
        """How many images are new since the last sitting."""
        self.keys = np.array(known + new, object)
        self.rows = pl.DataFrame({"key": known + new}).join(listed.rows, on="key", how="left", maintain_order="left")
        self.listed = self.rows["in_pool"].is_not_null().to_numpy()
        self.in_pool = self.rows["in_pool"].fill_null(False).to_numpy()
        self.given = {image: listed.given[key] for image, key in enumerate(self.keys) if key in listed.given}

    @cached_property
    def ranges(self) -> PixelRanges:
        return find_ranges(self.settings.pixel_range, self.packs, [self.rows.filter(self.listed)], [])

    def name(self, image: int) -> str:
        return Path(self.keys[image]).name

    def picture(self, image: int, side: int | None) -> Picture:
        """Always encoded afresh, so that a browser is never handed the bytes of a user's file."""
        key, longest = self.keys[image], min(side or _LARGEST, _LARGEST)
        try:
            raw, pixel_range = fetch(key, self.packs), self.ranges.of(key)
            pixels = (main_face if side and self.settings.faces else to_pixels)(raw, longest, pixel_range)
        except Unreadable as problem:
            raise FewlabelError(f"{self.name(image)} cannot be shown: {problem}.") from problem
        picture = Image.fromarray(pixels)
        picture.thumbnail((longest, longest))
        picture.save(encoded := io.BytesIO(), "JPEG", quality=92, subsampling=0)
        return Picture(encoded.getvalue(), "image/jpeg")
