"""What the report shows of a growing run, as plain values for ``result.json``."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.manifold import TSNE

from fewlabel.analysis.foreign import unit_features
from fewlabel.data.images import Images
from fewlabel.data.pictures import save_picture
from fewlabel.draws import generator
from fewlabel.growing.outcome import Outcome
from fewlabel.growing.rounds import growth, true_precision
from fewlabel.growing.task import Task

_EXAMPLES, _MAPPED_GIVEN, _MAPPED_POOL = 16, 150, 650


def describe_growth(task: Task, outcome: Outcome, run: Path) -> dict[str, Any]:
    added, classes = outcome.added, range(len(task.classes))
    return {
        "rounds": growth(outcome.history, task.hidden_labels, len(classes)),
        "provisional": outcome.crossed is not None,
        "classes": [
            {
                "given": int((task.labelled.labels == label).sum()),
                "added": int((added == label).sum()),
                "true_precision": true_precision(np.where(added == label, added, -1), task.hidden_labels),
            }
            for label in classes
        ],
        "refused": dict(Counter(outcome.problems[added < 0]).most_common()),
        "curve": outcome.curve,
        "added_examples": _examples(task, outcome, np.flatnonzero(added >= 0), run, "added"),
        "refused_examples": _examples(task, outcome, np.flatnonzero(added < 0), run, "refused"),
    }


def _examples(task: Task, outcome: Outcome, rows: np.ndarray, run: Path, kind: str) -> list[dict[str, Any]]:
    """A random few, not the best: they should show what the rest are like."""
    rows = generator("examples").permutation(rows)[:_EXAMPLES]
    examples = []
    for number, (row, pixels) in enumerate(zip(rows, task.pool.pixels(rows), strict=True)):
        picture, label, truth = f"report_files/{kind}-{number}.png", outcome.added[row], task.hidden_labels[row]
        save_picture(run / picture, pixels)
        examples.append(
            {
                "picture": picture,
                "text": task.classes[label] if label >= 0 else outcome.problems[row],
                "confidence": float(outcome.confidence[row]),
                "truth": task.classes[truth] if label >= 0 and 0 <= truth != label else None,
            }
        )
    return examples


def mapped_images(task: Task, added: np.ndarray) -> Images:
    """A sample of given and pool images, with the labels that they have after growing."""
    rng = generator("map")
    parts = (task.labelled, _MAPPED_GIVEN), (task.pool.with_labels(added, "model"), _MAPPED_POOL)
    return Images.join([images[rng.permutation(len(images))[:count]] for images, count in parts])


def embedding_maps(images: Images, before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
    """t-SNE maps of the same images in two models' features. The second starts from the first, to be comparable."""
    first = _tsne(before, "random")
    return {
        "before": first.round(1).tolist(),
        "after": _tsne(after, first / (first.std() + 1e-9) * 1e-4).round(1).tolist(),
        "labels": images.labels.tolist(),
        "given": np.isin(images.label_sources, ("given", "asked")).tolist(),
    }


def _tsne(features: np.ndarray, start: np.ndarray | str) -> np.ndarray:
    tsne = TSNE(perplexity=min(30, (len(features) - 1) / 3), init=start, max_iter=400, angle=0.8, random_state=0)
    return tsne.fit_transform(unit_features(features)).astype(float)
