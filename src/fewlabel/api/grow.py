"""``grow``, ``suggest`` and ``spot_check``."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.api.train import carry_out, show_result
from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.files import PathLike, refuse_unless_ours
from fewlabel.runtime.process import many_open_files
from fewlabel.runtime.shell import command

if TYPE_CHECKING:
    from torch import nn

    from fewlabel.annotation.answers import Person
    from fewlabel.annotation.check import Check
    from fewlabel.annotation.questions import Questions
    from fewlabel.data.images import Images
    from fewlabel.data.listing import Source
    from fewlabel.runs.result import Result


@naming_memory()
@many_open_files()
def grow(
    labelled: Source | Sequence[Source] | None = None,
    *,
    out: PathLike,
    config: PathLike | None = None,
    answer: Person | None = None,
    questions: int | None = None,
    **options: Any,
) -> Result:
    """Train a model, and label as many ``unlabelled`` images as a person's answers show to be right at ``precision``.

    It takes every source and setting that ``train`` does. ``answer(paths)`` returns a class name, "other" or "?" for
    each path, and the run takes at most ``questions`` answers. Without it, the questions are written to a sheet.
    Writes ``out/labels.csv``, and returns the content of ``result.json``. The same call again resumes.
    """
    clock, folder = Clock(), Path(out)
    from fewlabel.annotation.answers import ask
    from fewlabel.annotation.check_files import save_check
    from fewlabel.growing.defaults import with_grow_defaults
    from fewlabel.growing.run import Growing
    from fewlabel.growing.settings import GrowSettings
    from fewlabel.runs.folder import read_result
    from fewlabel.runs.request import make_request
    from fewlabel.runtime.distributed import refuse_several
    from fewlabel.runtime.progress import say

    refuse_several("grow")
    if answer is not None and not callable(answer):
        raise FewlabelError("answer= takes a function from paths to answers. A sheet goes to spot-check --answers.")
    if questions is not None and (answer is None or not isinstance(questions, int) or questions < 0):
        raise FewlabelError("questions is a whole number: the most that the function answer= is asked.")
    request = with_grow_defaults(make_request({"labelled": labelled} | options, config, GrowSettings))
    result = carry_out(request, folder, clock, Growing.of(request, person=answer is not None))
    if answer is not None:
        with _settling(folder, {"labelled": labelled, "unlabelled": options.get("unlabelled")}) as (check, _):
            ask(answer, check, questions, lambda: save_check(folder, check))
        result = read_result(folder)
    show_result(request, folder, result)
    say(f"Labels: {folder / 'labels.csv'}")
    return result


@naming_memory()
@within_limit()
def suggest(
    run: PathLike,
    count: int = 100,
    *,
    out: PathLike | None = None,
    classes: str | Sequence[str] | None = None,
    random: bool = False,
    minutes: float = 3,
    device: str = "auto",
    labelled: Source | Sequence[Source] | None = None,
    unlabelled: Source | Sequence[Source] | None = None,
    backbone: nn.Module | None = None,
) -> list[dict[str, Any]]:
    """A run's pool images that are most worth labelling, likeliest to be of ``classes``, or ``random``.

    It chooses among the images that are cached, and as many others as the model can read within ``minutes``.
    ``out`` ends in .csv for a table or in .json for Label Studio tasks. Once answered, either is a label source.
    Sources and a network that the run got as Python objects must be passed again.
    """
    clock, folder, sources = Clock(), Path(run), {"labelled": labelled, "unlabelled": unlabelled}
    from fewlabel.analysis.coverage_sampling import MOST_CANDIDATES
    from fewlabel.annotation.check_files import FOLDER, load_check
    from fewlabel.data.formats.registry import format_to_write
    from fewlabel.growing.suggestions import (
        Reopened,
        class_numbers,
        class_questions,
        learnt_classes,
        random_questions,
        useful_questions,
    )
    from fewlabel.model.storage import load_model
    from fewlabel.networks.feature_cache import FeatureCache
    from fewlabel.runs.next_round import next_round

    _check_questions(count, out)
    names = [classes] if isinstance(classes, str) else [str(name) for name in (() if classes is None else classes)]
    if random and names:
        raise FewlabelError("A --random sample is of the whole pool, so it takes no --class.")
    if not minutes > 0:
        raise FewlabelError("--minutes must be above 0.")
    wanted, seconds = class_numbers(names, learnt_classes(folder)), 60 * minutes
    if random:
        reopened = Reopened.of(folder, sources)
        questions = random_questions(reopened.task, count, reopened.seed)
    else:
        reopened = Reopened.of(folder, sources, None if wanted else MOST_CANDIDATES, seconds, count)
        model, check = load_model(folder, device, backbone), load_check(folder) if (folder / FOLDER).is_dir() else None
        answered = set(check.guesses.keys[check.answered]) if check else set()
        model, left = model.with_cache(FeatureCache(model.trunk)), seconds - clock.seconds
        if wanted:
            questions = class_questions(reopened.task, model, wanted, count, answered, left)
        else:
            questions = useful_questions(reopened.task, model, count, answered, left)
    from_files = labelled is None and unlabelled is None
    again = next_round(folder, format_to_write(Path(out)).answers_file(Path(out))) if out and from_files else None
    afterwards = f"Then run:\n  {again}" if again else "Then name it as a further labelled source in a new run."
    return _ask(questions, out, reopened.inputs, afterwards)


@naming_memory()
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
    """Draw ``count`` random questions about a run's guesses, or read their ``answers`` back.

    Answers settle the run in its own folder: they add the labels that they vouch for, and withdraw those that they
    refute. Sources that the run got as Python objects must be passed again for their pictures.
    """
    from fewlabel.annotation.answers import read_sheet
    from fewlabel.annotation.check_files import load_check, save_check
    from fewlabel.data.formats.registry import format_to_write
    from fewlabel.growing.settle import questions_for
    from fewlabel.reports.summary import growth_lines
    from fewlabel.runs.folder import read_result
    from fewlabel.runtime.progress import say

    if (count is None) == (answers is None) or (answers is not None and out is not None):
        raise FewlabelError("Give either --count and --out, to draw a sample, or --answers, to read it back.")
    folder, sources = Path(run), {"labelled": labelled, "unlabelled": unlabelled}
    if answers is None:
        assert count is not None
        _check_questions(count, out)
        check = load_check(folder)
        if not len(rows := check.questions(count)):
            raise FewlabelError(f"{folder} holds no label or guess that is left to check.")
        questions = questions_for(check, rows, lambda: _images(folder, sources))
        sheet = out and format_to_write(Path(out)).answers_file(Path(out))
        return _ask(questions, out, [], f"Then run: {command('fewlabel', 'spot-check', folder, '--answers', sheet)}")
    with _settling(folder, sources) as (check, fresh):
        rows, given = read_sheet(Path(answers), check)
        check.record(rows, given)
        check.reconsider()
        save_check(folder, check)
        fresh += rows.tolist()
    result = read_result(folder)
    for line in growth_lines(result, folder):
        say(line)
    return result.get("spot_check", {}) | {"added": result["counts"]["added"], "promise": result["precision"]}


@contextmanager
def _settling(run: Path, sources: Mapping[str, Any]) -> Iterator[tuple[Check, list[int]]]:
    """The run's check, and a list for the rows that a sheet answers. The files follow, however the block ends."""
    import numpy as np

    from fewlabel.annotation.check_files import load_check, refuse_unless_grown
    from fewlabel.growing.settle import settle
    from fewlabel.reports.page import rewrite_report
    from fewlabel.runs.folder import read_result, write_result
    from fewlabel.runtime.locks import locked

    @functools.cache
    def pictures() -> Images | None:
        with suppress(FewlabelError):  # the answers count all the same
            return _images(run, sources)
        return None

    refuse_unless_grown(run)
    with locked(run):
        check, before, fresh = load_check(run), read_result(run), list[int]()
        try:
            yield check, fresh
        finally:
            if check.asked:
                write_result(run, result := settle(run, check, before, np.array(fresh, int), pictures))
                if "growth" in result:
                    rewrite_report(run, must=result["counts"]["added"] != before["counts"]["added"])


def _images(run: Path, sources: Mapping[str, Any]) -> Images:
    from fewlabel.growing.suggestions import Reopened

    return Reopened.of(run, sources).task.images


def _check_questions(count: int, out: PathLike | None) -> None:
    from fewlabel.data.formats.registry import format_to_write

    if count < 1:
        raise FewlabelError("--count must be at least 1.")
    if out is not None:
        format_to_write(Path(out))  # which refuses an unknown ending before the work
        refuse_unless_ours(Path(out))


def _ask(questions: Questions, out: PathLike | None, inputs: list[Path], afterwards: str) -> list[dict[str, Any]]:
    from fewlabel.annotation.questions import write_questions
    from fewlabel.data.formats.registry import format_to_write
    from fewlabel.reports.summary import how_to_answer
    from fewlabel.runtime.progress import counted, say

    if out is not None:
        if not questions.can_be_shown:
            lost = next(key for key, pixels in questions.previews.items() if pixels is None)
            raise FewlabelError(f"{lost} is no longer among the run's unlabelled images.")
        files = write_questions(questions, Path(out), inputs)
        how = format_to_write(Path(out)).instructions() or how_to_answer(questions.classes)
        say(
            f"Wrote {counted(len(questions.keys), '{n} image{|s}')} to {', '.join(map(str, files))}. {how} {afterwards}"
        )
    columns = questions.columns()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
