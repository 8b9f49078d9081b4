"""What the report shows of a growing run, as plain values for ``result.json``."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.analysis.foreign import unit_features
from fewlabel.analysis.ladder import RIGHT
from fewlabel.annotation.check import NONE, Check
from fewlabel.data.images import Images
from fewlabel.data.labels.answers import OTHER
from fewlabel.data.pixels.pictures import save_picture
from fewlabel.growing.outcome import Outcome
from fewlabel.growing.rounds import growth, true_precision
from fewlabel.growing.task import Task
from fewlabel.runtime.seeds import generator

Features = Callable[[Images], np.ndarray]

_EXAMPLES, _PICTURED = 16, 64
_MAPPED_GIVEN, MAPPED_POOL = 150, 650
_CURVE_POINTS, _LEAST_SAMPLE = 40, 60


def describe_growth(task: Task, outcome: Outcome, run: Path) -> dict[str, Any]:
    """All that does not depend on which labels stand. ``with_labels`` adds the rest. Rows are those of the check."""
    rows = generator("examples").permutation(len(task.pool))[:_PICTURED]
    examples = [
        {"picture": f"report_files/example-{n}.png", "row": len(task.labelled) + int(row)} for n, row in enumerate(rows)
    ]
    for example, pixels in zip(examples, task.pool.pixels(rows), strict=True):
        save_picture(run / str(example["picture"]), pixels)
    return {
        "rounds": growth(outcome.history, task.hidden_labels, len(task.classes)),
        "provisional": outcome.provisional,
        "classes": [{"given": int(count)} for count in np.bincount(task.labelled.labels, minlength=len(task.classes))],
        "curve": outcome.curve,
        "examples": examples,
    }


def with_labels(described: dict[str, Any], check: Check, added: np.ndarray, problems: dict[int, str]) -> dict[str, Any]:
    """The same for the ``added`` labels that stand now. ``problems`` say why the other guesses are not among them."""
    if "examples" not in described and check.audits:  # stored without its rows, and its labels still stand
        return described
    hidden, maps = check.guesses.hidden, described["embedding"]
    now = np.where(check.answers >= 0, check.answers, added)
    mapped = now[maps["rows"]] if "rows" in maps else np.where(maps["given"], maps["labels"], NONE)
    last = growth(np.stack([added, added]), hidden, len(check.classes))[0]
    last["round"] = len(described["rounds"])
    examples = described.get("examples", [])
    return described | {
        "rounds": [*described["rounds"][:-1], last],
        "classes": [
            row | {"added": count, "true_precision": true_precision(np.where(added == label, added, NONE), hidden)}
            for label, (row, count) in enumerate(zip(described["classes"], last["by_class"], strict=True))
        ],
        "refused": dict(Counter(problems.values()).most_common()),
        "curve": described["curve"] if check.audits else _curve(check) or described["curve"],
        "added_examples": [_example(each, check, added) for each in examples if added[each["row"]] != NONE][:_EXAMPLES],
        "refused_examples": [each | {"text": problems[each["row"]]} for each in examples if each["row"] in problems][
            :_EXAMPLES
        ],
        "embedding": maps | {"labels": mapped.tolist()},
    }


def _example(example: dict[str, Any], check: Check, added: np.ndarray) -> dict[str, Any]:
    """Examples are a random few, not the best: they should show what the rest are like."""
    row = example["row"]
    label, truth = added[row], check.guesses.hidden[row]
    return example | {
        "text": check.classes[label],
        "confidence": float(check.guesses.confidence[row]),
        "truth": None if truth in (NONE, label) else OTHER if truth < 0 else check.classes[truth],
    }


def _curve(check: Check) -> list[dict[str, Any]]:
    """For each rung: its share of the pool, and its precision by its random answers and by any hidden labels."""
    if (ranking := check.best()[0]) is None:
        return []
    ladder, verdicts, hidden = ranking.ladder, ranking.verdicts(check.answers), check.guesses.hidden[ranking.rows]
    points = []
    for size in ladder.rungs[:: -(-len(ladder.rungs) // _CURVE_POINTS)].tolist():
        sample = verdicts[ladder.sample(verdicts, 0, size)]
        estimate = float((sample == RIGHT).mean()) if len(sample) >= _LEAST_SAMPLE else None
        true = true_precision(ranking.labels[:size], hidden[:size])
        points.append({"share": size / len(verdicts), "estimate": estimate, "true": true})
    return points


def embedding_maps(task: Task, before: Features, after: Features) -> dict[str, Any]:
    """t-SNE maps of some images in two models' features. The second starts from the first, to be comparable."""
    rng, given = generator("map"), len(task.labelled)
    rows = np.r_[rng.permutation(given)[:_MAPPED_GIVEN], given + rng.permutation(len(task.pool))[:MAPPED_POOL]]
    first = _tsne(before(task.images[rows]), "random")
    return {
        "before": first.round(1).tolist(),
        "after": _tsne(after(task.images[rows]), first / (first.std() + 1e-9) * 1e-4).round(1).tolist(),
        "rows": rows.tolist(),
        "given": task.is_labelled[rows].tolist(),
    }


def _tsne(features: np.ndarray, start: np.ndarray | str) -> np.ndarray:
    from sklearn.manifold import TSNE  # slow to import, and a study draws no map

    tsne = TSNE(perplexity=min(30, (len(features) - 1) / 3), init=start, max_iter=400, angle=0.8, random_state=0)
    return tsne.fit_transform(unit_features(features)).astype(float)
