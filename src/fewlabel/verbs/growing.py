"""``grow``, ``suggest`` and ``spot_check``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.cache_files import within_limit
from fewlabel.clock import Clock
from fewlabel.errors import FewlabelError
from fewlabel.files import PathLike, refuse_unless_ours
from fewlabel.verbs.training import carry_out

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.data.listing import Source
    from fewlabel.growing.questions import Questions


def grow(
    labelled: Source | Sequence[Source] | None = None, *, out: PathLike, config: PathLike | None = None, **options: Any
) -> dict[str, Any]:
    """Label as many ``unlabelled`` images as can be shown to be right at ``precision``, and train a model on them.

    It takes every source and setting that ``train`` does. Writes ``out/labels.csv``, and returns the content of
    ``result.json``. The same call again resumes the run.
    """
    clock = Clock()
    from fewlabel.growing.planning import DEMAND, with_grow_defaults
    from fewlabel.growing.run import grow_labels
    from fewlabel.growing.settings import GrowSettings
    from fewlabel.progress import say
    from fewlabel.ranks import refuse_several
    from fewlabel.recipes.request import make_request

    refuse_several("grow")
    if "held_folds" in options:
        raise FewlabelError("held_folds would do nothing: grow holds out each of its folds. Set folds instead.")
    request = with_grow_defaults(make_request({"labelled": labelled} | options, config, GrowSettings))
    result = carry_out(request, Path(out), clock, grow_labels, DEMAND)
    say(f"Labels: {Path(out) / 'labels.csv'}")
    return result


@within_limit()
def suggest(
    run: PathLike,
    count: int,
    *,
    out: PathLike | None = None,
    random: bool = False,
    device: str = "auto",
    labelled: Source | Sequence[Source] | None = None,
    unlabelled: Source | Sequence[Source] | None = None,
    backbone: nn.Module | None = None,
) -> list[dict[str, Any]]:
    """The pool images of a finished run that are most worth labelling, or a ``random`` sample of them.

    ``out`` ends in .csv for a table or in .json for Label Studio tasks. Once answered, either is a label source.
    Sources and a network that the run got as Python objects must be passed again.
    """
    from fewlabel.growing.suggesting import Reopened, random_questions, useful_questions
    from fewlabel.model.storage import load_model
    from fewlabel.networks.feature_cache import FeatureCache

    _check_questions(count, out)
    reopened = Reopened.of(Path(run), {"labelled": labelled, "unlabelled": unlabelled}, whole_pool=random)
    task, seed, model = reopened.task, reopened.seed, load_model(Path(run), device, backbone)
    model = model.with_cache(FeatureCache(model.trunk))
    questions = random_questions(task, model, count, seed) if random else useful_questions(task, model, count)
    return _ask(questions, out, reopened.inputs, "Then name it as a further labelled source in a new run.")


@within_limit()
def spot_check(
    run: PathLike,
    *,
    count: int | None = None,
    out: PathLike | None = None,
    answers: PathLike | None = None,
    labelled: Source | Sequence[Source] | None = None,
    unlabelled: Source | Sequence[Source] | None = None,
) -> list[dict[str, Any]] | dict[str, Any]:
    """Draw ``count`` added labels for a person to check, or read their ``answers`` back into an exact interval.

    The interval also goes into the run's result and report. Sources that the run got as Python objects must be
    passed again to draw the sample.
    """
    from fewlabel.claims import locked
    from fewlabel.growing import spot_checks
    from fewlabel.growing.suggesting import Reopened
    from fewlabel.progress import say
    from fewlabel.recipes.run_folder import read_result, write_result
    from fewlabel.reports.page import is_edited, write_report
    from fewlabel.reports.summary import spot_check_line

    if (count is None) == (answers is None) or (answers is not None and out is not None):
        raise FewlabelError("Give either --count and --out, to draw a sample, or --answers, to read it back.")
    folder = Path(run)
    added = spot_checks.added_in_checking_order(folder / "labels.csv")
    if answers is None:
        assert count is not None
        _check_questions(count, out)
        reopened = Reopened.of(folder, {"labelled": labelled, "unlabelled": unlabelled})
        questions = spot_checks.questions(reopened.task, added.head(count))
        return _ask(questions, out, reopened.inputs, "Then pass it to spot-check as --answers.")
    result = read_result(folder)
    result["spot_check"] = checked = spot_checks.score_answers(added, Path(answers), result["classes"])
    say(spot_check_line(checked))
    with locked(folder):
        write_result(folder, result)
        if is_edited(folder / "report.html"):
            say(f"{folder / 'report.html'} has been edited, so it is left as it is.")
        else:
            write_report(folder)
    return checked


def _check_questions(count: int, out: PathLike | None) -> None:
    if count < 1:
        raise FewlabelError("--count must be at least 1.")
    if out is not None and Path(out).suffix.lower() not in (".csv", ".json"):
        raise FewlabelError(f"--out {out} must end in .csv for a table, or in .json for Label Studio tasks.")
    if out is not None:
        refuse_unless_ours(Path(out))


def _ask(questions: Questions, out: PathLike | None, inputs: list[Path], afterwards: str) -> list[dict[str, Any]]:
    from fewlabel.data.labelling import listed
    from fewlabel.growing.questions import LABEL_STUDIO_SETUP, write_questions
    from fewlabel.progress import counted, say

    if out is not None:
        write_questions(questions, Path(out), inputs)
        how = f"Write each image's class ({listed(questions.classes)}) into the column 'label', from the top down."
        if Path(out).suffix.lower() == ".json":
            how = f"Import it into Label Studio with this setup:\n{LABEL_STUDIO_SETUP}Export the answers as JSON."
        say(f"Wrote {counted(len(questions.images), '{n} image{|s}')} to {out}. {how} {afterwards}")
    columns = questions.columns()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
