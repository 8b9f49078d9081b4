"""The rows of ``predictions.csv``: one for every input, readable or not."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fewlabel.data.inputs import Chunk, Inputs
from fewlabel.model.outputs import Outputs
from fewlabel.runtime.progress import counted, say

UNFAMILIAR = "unlike the training images"


def columns(classes: Sequence[str], inputs: Inputs) -> list[str]:
    return ["path", "label", "source", "confidence", *(f"p_{name}" for name in classes), *inputs.columns, "problem"]


def rows(classes: Sequence[str], judged: Iterable[tuple[Chunk, Outputs]]) -> Iterator[list[Any]]:
    """Made a chunk at a time, so that memory does not grow with the number of images."""
    total = unanswered = unfamiliar = 0
    for chunk, outputs in judged:
        probabilities, flags = outputs.probabilities, outputs.unfamiliar.tolist()
        answers = zip(probabilities.argmax(1).tolist(), probabilities.round(6).tolist(), flags, strict=True)
        for key, problem, cells in zip(chunk.keys, chunk.problems, chunk.cells, strict=True):
            if problem:
                yield [key, *[None] * (3 + len(classes)), *cells, problem]
            else:
                best, shares, flagged = next(answers)
                yield [key, classes[best], "model", shares[best], *shares, *cells, UNFAMILIAR if flagged else None]
        total += chunk.inputs
        unanswered += len(chunk.keys) - len(flags)
        unfamiliar += sum(flags)
    if unanswered:
        say(f"{unanswered:,} of {counted(total, '{n} image{|s}')} got no label. The column 'problem' says why.")
    if unfamiliar:
        flagged_images = counted(unfamiliar, "{n} image{|s} {is|are}")
        say(f"{flagged_images} {UNFAMILIAR}, so the label may mean nothing. The column 'problem' says which.")
