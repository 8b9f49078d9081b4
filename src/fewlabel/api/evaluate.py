"""``evaluate``."""

from __future__ import annotations

from collections import Counter
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.files import PathLike, guarded, refuse_unless_ours, write_text

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.data.listing import Source
    from fewlabel.data.subgroups import By


@naming_memory()
@within_limit()
def evaluate(
    model: PathLike,
    labelled: Source,
    *,
    by: By | None = None,
    out: PathLike | None = None,
    balanced: bool = False,
    device: str = "auto",
    backbone: nn.Module | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Score a model on labelled images: ``accuracy``, ``balanced_accuracy``, ``ece``, ``count`` and more.

    ``by`` is a column of the table, a pattern for file names, or a value for each image. The result then has ``by``,
    with each group's scores and the gaps that exceed noise. ``out`` is an HTML file, or a folder, for a report.
    With ``balanced``, the model treats all classes as equally common.
    """
    from fewlabel.analysis.metrics import scores
    from fewlabel.analysis.subgroups import recall_intervals, subgroup_scores
    from fewlabel.data.inputs import load_test_set
    from fewlabel.model.open_model import open_model, reading
    from fewlabel.runtime import distributed

    report = None if out is None else _report_file(Path(out))
    with distributed.joined() as team:
        opened = open_model(Path(model), device, backbone, cached=True, balanced=balanced)
        card = opened.card
        test = load_test_set(labelled, card.classes, reading(card, settings), card.side, by)
        outputs = opened.outputs(test.images)
        probabilities = outputs.probabilities
        predicted, labels, groups = probabilities.argmax(1), test.images.labels, test.images.groups
        scored = {"classes": card.classes} | scores(probabilities, labels, groups)
        scored["recall_intervals"] = recall_intervals(predicted == labels, labels, groups, len(card.classes))
        scored["unfamiliar"] = int(outputs.unfamiliar.sum())
        if by is not None:
            compared = subgroup_scores(predicted, labels, card.classes, test.subgroups, groups)
            flagged = Counter(compress(test.subgroups, outputs.unfamiliar))
            for group in compared["groups"]:
                group["unfamiliar"] = flagged[group["name"]]
            scored["by"] = {"column": by if isinstance(by, str) else "group", **compared, "left_out": test.left_out}
        if report and team.first:
            _write_report(scored, report)
    return scored


def _report_file(out: Path) -> Path:
    """Checked before the work, which may be long."""
    if out.is_dir() or not out.suffix:
        out = out / "report.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise FewlabelError(f"The report is a web page, so name --out like {out.stem}.html. --json prints the figures.")
    refuse_unless_ours(out)
    return out


def _write_report(scored: dict[str, Any], report: Path) -> None:
    from fewlabel.reports.evaluation import evaluation_page
    from fewlabel.runtime.progress import say

    with guarded(report):
        write_text(report, evaluation_page(scored))
    say(f"Report: {report}")
