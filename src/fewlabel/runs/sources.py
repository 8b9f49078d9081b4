"""Turning what a user passed to a verb into sources."""

import os
from typing import Any

from fewlabel.data.listing import Sources
from fewlabel.errors import FewlabelError


def as_sources(labelled: Any, unlabelled: Any = None, validation: Any = None, test: Any = None) -> Sources:
    if labelled is None:
        raise FewlabelError(
            "No labelled images were named. Give a folder of class folders, or a table of labels. With no labels, "
            "give 'train' the names of the classes: --classes a,b,c."
        )
    return Sources(_several(labelled), _several(unlabelled), validation, test)


def _several(sources: Any) -> list[Any]:
    """A list of paths or of (images, labels) pairs is several sources. A list of images is one."""
    if sources is None:
        return []
    if isinstance(sources, list | tuple) and all(
        isinstance(one, str | os.PathLike) or _is_pair(one) for one in sources
    ):
        return list(sources)
    return [sources]


def _is_pair(source: Any) -> bool:
    labels = source[1] if isinstance(source, tuple) and len(source) == 2 else None
    return isinstance(labels, list) or getattr(labels, "ndim", 0) == 1
