"""The rows of ``predictions.csv``: one for every input, readable or not."""

from collections.abc import Iterator, Sequence
from typing import Any

from fewlabel.data.inputs import BOX_COLUMNS, Inputs
from fewlabel.model.open_model import Predictor
from fewlabel.runtime import distributed
from fewlabel.runtime.progress import bar, counted, say

_CHUNK = 128


def columns(classes: Sequence[str], faces: bool) -> list[str]:
    boxes = BOX_COLUMNS if faces else ()
    return ["path", "label", "source", "confidence", *(f"p_{name}" for name in classes), *boxes, "problem"]


def rows(model: Predictor, inputs: Inputs) -> Iterator[list[Any]]:
    """Made a chunk at a time, so that memory does not grow with the number of images."""
    unanswered = 0
    with bar("Predicting", len(inputs)) as advance:
        for chunk in inputs.chunks(_CHUNK * distributed.current().size):
            answers = iter(model.probabilities(chunk.images))
            for number, (key, problem) in enumerate(zip(chunk.keys, chunk.problems, strict=True)):
                answer: list[Any] = [None] * (3 + len(model.card.classes))
                if not problem:
                    probabilities = next(answers)
                    rounded = probabilities.round(6).tolist()
                    answer = [model.card.classes[probabilities.argmax()], "model", max(rounded), *rounded]
                box = () if chunk.boxes is None else chunk.boxes[number] or (None,) * len(BOX_COLUMNS)
                unanswered += bool(problem)
                yield [key, *answer, *box, problem or None]
            advance(chunk.inputs)
    if unanswered:
        of = counted(len(inputs), "{n} image{|s}")
        say(f"{unanswered:,} of {of} got no label. The column 'problem' says why.")
