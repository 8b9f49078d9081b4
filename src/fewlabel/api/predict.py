"""``predict``."""

from __future__ import annotations

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import naming_memory
from fewlabel.runtime.files import PathLike, guarded

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.data.listing import Source


@naming_memory()
def predict(
    model: PathLike,
    images: Source,
    *,
    out: PathLike | None = None,
    balanced: bool = False,
    device: str = "auto",
    backbone: nn.Module | None = None,
    **settings: Any,
) -> list[dict[str, Any]] | None:
    """Classify every image. Returns the rows of ``predictions.csv`` as dictionaries, or streams them to ``out``.

    ``model`` is a run folder, a saved model or an exported file. If it was built on your own network, pass that as
    ``backbone``. ``settings`` say how to read the source, as for ``train``. With ``balanced``, the model treats all
    classes as equally common.
    """
    from fewlabel.data.inputs import open_images
    from fewlabel.data.readers.tables import write_rows
    from fewlabel.model.open_model import open_model, reading
    from fewlabel.model.predictions import columns, rows
    from fewlabel.runtime import distributed
    from fewlabel.runtime.progress import say

    with distributed.joined() as team:
        opened = open_model(Path(model), device, backbone, balanced=balanced)
        card = opened.card
        inputs = open_images(images, reading(card, settings), card.side)
        header = columns(card.classes, inputs.faces)
        if out is None:
            return [dict(zip(header, row, strict=True)) for row in rows(opened, inputs)]
        if team.first:
            with guarded(Path(out), [*inputs.paths, Path(model)]):
                write_rows(Path(out), header, rows(opened, inputs))
        else:  # do this rank's share, and keep nothing
            deque(rows(opened, inputs), maxlen=0)
        say(f"Predictions: {out}")
    return None
