"""``load`` and ``predict``."""

from __future__ import annotations

from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import naming_memory
from fewlabel.runtime.files import PathLike, guarded

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.data.listing import Source
    from fewlabel.model.loaded import LoadedModel


@naming_memory()
def load(
    model: PathLike, *, balanced: bool = False, device: str = "auto", backbone: nn.Module | None = None, **settings: Any
) -> LoadedModel:
    """A model that stays in memory, with ``classes``, ``predict``, ``predict_proba`` and ``embed``.

    It takes the arguments of ``predict``, prints nothing, and may be called from several threads.
    """
    from fewlabel.runtime.progress import quietly

    with quietly():
        return _load(model, balanced, device, backbone, settings)


@naming_memory()
def predict(
    model: PathLike,
    images: Source,
    *,
    out: PathLike | None = None,
    balanced: bool = False,
    smooth: float | None = None,
    timeline: PathLike | None = None,
    device: str = "auto",
    backbone: nn.Module | None = None,
    **settings: Any,
) -> list[dict[str, Any]] | None:
    """Classify every image. Returns the rows of ``predictions.csv`` as dictionaries, or streams them to ``out``.

    ``model`` is a run folder, a saved model or an exported file. If it was built on your own network, pass that as
    ``backbone``. ``settings`` say how to read the source, as for ``train``. With ``balanced``, the model treats all
    classes as equally common. ``smooth`` averages a video's probabilities over so many seconds, and
    ``timeline`` names a page to draw them on.
    """
    from fewlabel.data.readers.tables import write_rows
    from fewlabel.runtime import distributed
    from fewlabel.runtime.progress import say

    with distributed.joined() as team:
        loaded = _load(model, balanced, device, backbone, settings)
        inputs = loaded.open(images)
        header, rows = loaded.table(inputs, smooth)
        page = None
        if timeline and team.first:
            from fewlabel.reports.timeline import Timelines

            page = Timelines(Path(timeline), inputs, header, smooth)
            rows = page.passing(rows)
        records = None
        if out is None:
            records = [dict(zip(header, row, strict=True)) for row in rows]
        elif team.first:
            with guarded(Path(out), [*inputs.paths, Path(model)]):
                write_rows(Path(out), header, rows)
            say(f"Predictions: {out}")
        else:  # do this rank's share, and keep nothing
            deque(rows, maxlen=0)
        if page:
            page.write()
    return records


def _load(
    model: PathLike, balanced: bool, device: str, backbone: nn.Module | None, settings: dict[str, Any]
) -> LoadedModel:
    from fewlabel.model.loaded import LoadedModel
    from fewlabel.model.open_model import open_model

    return LoadedModel(open_model(Path(model), device, backbone, balanced=balanced), settings)
