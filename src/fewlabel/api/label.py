"""``label``."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewlabel.errors import FewlabelError, naming_memory
from fewlabel.runtime.cache_files import within_limit
from fewlabel.runtime.files import PathLike
from fewlabel.runtime.shell import command

if TYPE_CHECKING:
    from fewlabel.annotation.answers import Person
    from fewlabel.data.listing import Source
    from fewlabel.labelling.loop import Loop


def label(
    images: Source | Sequence[Source],
    *,
    out: PathLike | None = None,
    classes: str | Sequence[str] | None = None,
    labelled: Source | Sequence[Source] | None = None,
    accuracy: float | None = None,
    precision: float | None = None,
    answer: Person | None = None,
    questions: int | None = None,
    port: int | None = None,
    browser: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Label ``images`` with as few answers as it takes to show an ``accuracy`` (by default 0.95) or a ``precision``.

    A person answers on a page in the browser, or ``answer(paths)`` returns a class name, "other" or "?" for each path,
    until ``out`` holds ``questions`` answers. ``images`` may also be an earlier ``out``, or a finished run. Writes
    ``labels.csv``, a model and a report, and returns the content of ``result.json``. The same call again goes on.
    """
    if answer is not None and not callable(answer):
        raise FewlabelError("answer= takes a function from paths to answers. A table of labels goes to labelled=.")
    if questions is not None and (answer is None or not isinstance(questions, int) or questions < 0):
        raise FewlabelError("questions is a whole number: the most that the function answer= is asked.")
    if answer is not None and port is not None:
        raise FewlabelError("port would do nothing: answer= stands in for the page.")
    options |= {"out": out, "classes": classes, "labelled": labelled, "accuracy": accuracy, "precision": precision}
    if answer is None:
        from fewlabel.page.server import serve

        with open_loop(images, **options) as loop:
            serve(loop, port=port, browser=browser)
    else:
        with open_loop(images, background=False, **options) as loop:
            _ask(answer, loop, questions)
    return loop.result or {}


@contextmanager
def open_loop(
    images: Source | Sequence[Source],
    *,
    out: PathLike | None = None,
    labelled: Source | Sequence[Source] | None = None,
    config: PathLike | None = None,
    background: bool = True,
    **options: Any,
) -> Iterator[Loop]:
    """The loop behind ``label``. Its files are written however the block ends."""
    from fewlabel.labelling.opening import opened
    from fewlabel.runtime.distributed import refuse_several
    from fewlabel.runtime.progress import counted, say

    refuse_several("label")
    values = {key: value for key, value in options.items() if value is not None}
    if config is not None:
        from fewlabel.runs.request import read_config

        from_file = read_config(Path(config))
        if values.keys() & {"accuracy", "precision"}:
            from_file = {key: value for key, value in from_file.items() if key not in ("accuracy", "precision")}
        labelled, values = from_file.pop("labelled", None) if labelled is None else labelled, from_file | values
        values.pop("labelled", None)
    with naming_memory(), within_limit(), opened(images, labelled, out, values) as loop:
        for note in loop.status().notes:
            say(note)
        if background:
            loop.workers.start()
        try:
            yield loop
            loop.workers.stop()
            if loop.unread:
                say(
                    counted(loop.unread, "Reading the last {n} image{|s}, so that each has a guess. Ctrl-C stops that.")
                )
                loop.workers.catch_up()
        finally:
            loop.workers.stop()
            if loop.can_finish:
                _show(loop.finish(), loop.folder)


def _ask(person: Person, loop: Loop, most: int | None) -> None:
    from fewlabel.annotation.answers import answers_of
    from fewlabel.labelling import summary, teaching
    from fewlabel.runtime.progress import say

    loop.limit(most)
    told: set[str] = set()
    while True:
        loop.workers.catch_up()
        status = loop.status()
        count = teaching.page_size(status.asked)
        if status.phase == "checking":  # a check may end with any answer, so the pages shrink towards that
            count = min(count, max((status.expected or 0) // 4, 4))
        count = count if most is None else min(count, most - status.asked)
        if count <= 0 or not (items := loop.page(count).items):
            return
        if status.offer and "offer" not in told:
            say(f"{summary.offered(status.offer, status.goal)} For that, give {summary.option(status.offer.goal)}.")
            told.add("offer")
        if status.expected is not None and status.phase not in told:
            say(f"{status.phase.capitalize()}, after {status.asked:,} answers. {status.summary}")
            told.add(status.phase)
        words, fault = answers_of(person, [loop.key(item.id) for item in items], loop.classes)
        loop.answer({items[place].id: word for place, word in words.items()}, uuid.uuid4().hex)
        if fault:
            raise FewlabelError(fault)


def _show(result: dict[str, Any], folder: Path) -> None:
    from fewlabel.runtime.progress import counted, say

    say(" ".join([counted(result["counts"]["asked"], "{n} answer{ is|s are} saved."), *result["verdict"]]))
    say(f"Labels: {folder / 'labels.csv'}")
    say(f"Report: {folder / 'report.html'}")
    if not result["finished"]:
        say(f"To go on: {command('fewlabel', 'label', folder)}")
    elif (folder / "model").is_dir():
        say(f"To label new images: {command('fewlabel', 'predict', folder, 'IMAGES', '--out', 'predictions.csv')}")
