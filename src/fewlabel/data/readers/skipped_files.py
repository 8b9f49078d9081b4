"""Files in a folder that hold pictures, but that were not read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from fewlabel.data.catalogue import VIDEO_ENDINGS, Catalogue
from fewlabel.data.findings import Ledger
from fewlabel.data.readers.folder_scan import ARCHIVE_ENDINGS, RAW_ENDINGS
from fewlabel.runtime.progress import listed

_KINDS = (
    (ARCHIVE_ENDINGS, "archive{|s}", "Unpack {it|them} to use the images."),
    (RAW_ENDINGS, "camera raw file{|s}", "Export {it|them} as JPEG to use {it|them}."),
    (VIDEO_ENDINGS, "video{|s} beside its pictures", "Give --fps, such as --fps 5, to use {its|their} frames too."),
)


def with_passed_over(found: Catalogue, root: Path, images: Iterable[str], others: Sequence[str]) -> Catalogue:
    """Tell of such files among ``others``, unless a folder or an image of the same name stands for them."""
    ledger, told = Ledger(), []
    for endings, kind, advice in _KINDS:
        if names := sorted(name for name in others if name.lower().endswith(endings)):
            stems = set(map(_stem, images))
            names = [name for name in names if _stem(name) not in stems and not (root / _stem(name)).is_dir()]
            ledger.note("passed_over", len(names), f"A folder holds {{n}} {kind}. {advice}", "not read")
            told += names
    if not told:
        return found
    form = f"{found.form}, passing over {listed(told, 5)}"
    return replace(found, form=form, findings=[*found.findings, *ledger.findings])


def _stem(name: str) -> str:
    return re.sub(r"(\.tar)?\.\w+$", "", name)
