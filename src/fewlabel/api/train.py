"""``train`` and ``demo``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.files import PathLike

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.data.listing import Source
    from fewlabel.runs.request import Request
    from fewlabel.runs.result import Result
    from fewlabel.runs.run import Verb


@naming_memory()
def train(
    labelled: Source | Sequence[Source] | None = None,
    *,
    out: PathLike,
    unlabelled: Source | Sequence[Source] | None = None,
    classes: Sequence[str] | None = None,
    validation: Source | None = None,
    test: Source | None = None,
    method: str | type | None = None,
    backbone: PathLike | nn.Module | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Result:
    """Train a classifier into the run folder ``out``, and return the content of its ``result.json``.

    A source is a path, an array of images, a list of PIL images, an ``(images, labels)`` pair or a torch data set.
    With ``classes``, their names, no label is needed for some of them or for any.
    Any setting is a keyword, such as ``labels_per_class=25``, ``minutes=5`` or ``threshold=0.9``, and beats the same
    key in the TOML file ``config``. The same call again resumes the run, or returns its result if it has finished.
    """
    clock = Clock()
    from fewlabel.runs.request import make_request
    from fewlabel.runs.training import Training

    sources = {"labelled": labelled, "unlabelled": unlabelled, "validation": validation, "test": test}
    request = make_request(sources | {"classes": classes, "method": method, "backbone": backbone} | settings, config)
    result = carry_out(request, Path(out), clock, Training())
    show_result(request, Path(out), result)
    return result


@within_limit()
def carry_out(request: Request, out: Path, clock: Clock, verb: Verb) -> Result:
    """In a run folder: once, resumably, and with a report."""
    from fewlabel.reports import write_report
    from fewlabel.runs.folder import read_result, write_result
    from fewlabel.runs.session import begin, claimed
    from fewlabel.runtime import distributed
    from fewlabel.runtime.progress import say

    with distributed.joined() as team:
        listing = request.listing()
        with claimed(out, request, listing, clock) as folder:
            if team.from_first(lambda: folder.finished):
                say(f"The run in {out} has already finished.")
            else:
                result = verb.carry_out(run := begin(request, listing, folder, clock, verb))
                result["seconds"] = round(folder.seconds, 1)
                write_result(folder.path, result)
                if team.first and not run.settings.run.scores_only:
                    write_report(out)
            folder.finish()
            return team.from_first(lambda: read_result(out))


def show_result(request: Request, out: Path, result: Result) -> None:
    from fewlabel.reports.summary import summary_lines
    from fewlabel.runtime.distributed import follows
    from fewlabel.runtime.progress import say

    if follows():
        return
    for line in summary_lines(result, out):
        say(line)
    if not request.before_planning().run.scores_only:
        say(f"Model: {_model_note(out)}\nReport: {out / 'report.html'}")


def _model_note(run: Path) -> str:
    """A finished run is never written again, so one that has lost its model can only be repeated."""
    from safetensors import SafetensorError, safe_open

    from fewlabel.model.card import WEIGHTS, read_card

    try:
        with safe_open(run / "model" / WEIGHTS, "pt"):
            read_card(run / "model")
    except (FewlabelError, OSError, SafetensorError):
        return "missing or damaged. The same command with another --out trains it again."
    return str(run / "model")


def demo(out: PathLike = "fewlabel-demo", *, seed: int = 0, **settings: Any) -> Result:
    """Train on scikit-learn's bundled digits with 2 labels a class. It needs no network and no files."""
    import numpy as np
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.rint(digits.images * 255 / 16).astype(np.uint8)
    is_test = np.arange(len(images)) % 3 == 0
    recipe: dict[str, Any] = {
        "labels_per_class": 2,
        "method": "fixmatch",
        "backbone": "tiny",
        "side": 16,
        "mirror": False,
        "steps": 600,
        "seed": seed,
    }
    return train(
        (images[~is_test], digits.target[~is_test]),
        test=(images[is_test], digits.target[is_test]),
        out=out,
        **recipe | settings,
    )
