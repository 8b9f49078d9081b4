"""What a result opens with, beside its scores: the weakest classes and the next command."""

import statistics

import numpy as np

from fewlabel.data.images import Images
from fewlabel.data.listing import Listing
from fewlabel.data.pixels.pictures import save_picture
from fewlabel.model.classifier import Model
from fewlabel.networks.backbones import OWN_MODULE
from fewlabel.recipes.base import Job, Predict, Recipe
from fewlabel.runs.request import read_config
from fewlabel.runs.result import Example, Examples, NextStep, Result, Scores, WeakClass, main_split
from fewlabel.runs.run import Run
from fewlabel.runtime.progress import listed

_WEAKEST = 3
_MOST_WANTED = 10  # classes for one sheet of questions
_RARE = 0.5  # of an even share
_GOOD_ENOUGH = 0.95
_SHOWN, _MOST_PICTURES = 6, 600  # at each end of a class, and in all
_TUNED_SAMPLE = 512  # a tuned network reads this much of the pool for its examples; a head has all of it cached


def add_advice(result: Result, run: Run, model: Model) -> None:
    """For a result that has its scores. Classes that no label speaks for are shown by example."""
    if run.settings.run.scores_only:
        return
    labels, split = np.bincount(run.data.labelled.labels, minlength=len(model.classes)), main_split(result)
    result["class_labels"] = labels.tolist()
    shown = np.flatnonzero(labels == 0) if split else np.arange(len(labels))
    if len(shown) and len(run.pool):
        result["examples"] = _save_examples(run, model, run.pool[: _looked_at(run.recipe, len(run.pool))], shown)
    result["weakest"] = (
        weakest_by_recall(result[split], model.classes) if split else _least_sure(result.get("examples", []))
    )
    if "precision" not in (run.folder.plan or {}):  # grow's next step is its check
        result["next"] = next_step(result, _can_suggest(run))


def advice_jobs(recipe: Recipe, listing: Listing) -> list[Job]:
    run, counts = recipe.learner.settings.run, listing.counts
    scored = counts.test or counts.validation or (run.held_folds and counts.labelled > len(listing.classes))
    if run.scores_only or (scored and listing.roles.labelled["label"].n_unique() == len(listing.classes)):
        return []
    return [Predict(recipe.learner, "pool", _looked_at(recipe, min(run.pool_limit, counts.pool)))]


def weakest_by_recall(scored: Scores, classes: list[str]) -> list[WeakClass]:
    """Those that are found least often, if that is less often than the mean."""
    recall = {number: found for number, found in enumerate(scored["recall"]) if found is not None}
    mean = statistics.mean(recall.values())
    weak = sorted((number for number in recall if recall[number] < mean), key=recall.__getitem__)
    confusion = np.array(scored["confusion"])
    mistakes = confusion - np.diag(confusion.diagonal())
    return [
        {
            "name": classes[number],
            "recall": recall[number],
            "count": int(confusion[number].sum()),
            "taken_for": classes[mistakes[number].argmax()],
        }
        for number in weak[:_WEAKEST]
    ]


def next_step(result: Result, can_suggest: bool) -> NextStep:
    """The command is for the run's own folder, so that the result names no path."""
    split, export = main_split(result), ["fewlabel", "export", ".", "--out", "model.onnx"]
    use = "Put the model to use. This exports it as a file that runs without PyTorch."
    if split and min(result[split]["interval"][0], result[split]["balanced_accuracy"] or 0) >= _GOOD_ENOUGH:
        return {"reason": use, "command": export}
    if not can_suggest:
        better = "more labels" if result["counts"]["unlabelled"] else "more labels, or with --unlabelled images"
        return {"reason": f"{use} For a better one, train again with {better}.", "command": export}
    if wanted := _short_of_labels(result):
        reason = f"Label more images of {listed(wanted)}. This finds the likeliest in the pool."
        options = [word for name in wanted for word in ("--class", name)]
    elif split:
        reason, options = "Label the images that would teach the model most. This chooses them.", []
    else:
        reason, options = "Label a random sample. Those answers both teach the model and score it.", ["--random"]
    return {"reason": reason, "command": ["fewlabel", "suggest", ".", *options, "--count", "100"]}


def _short_of_labels(result: Result) -> list[str]:
    """Classes without a label, or else weak ones that are so rare that other questions would seldom meet them."""
    classes, labels = result["classes"], np.array(result["class_labels"])
    if not labels.any():
        return []
    if not labels.all():
        return [classes[number] for number in np.flatnonzero(labels == 0)[:_MOST_WANTED]]
    shares = np.minimum(labels / labels.sum(), result.get("class_shares", 1))
    return [weak["name"] for weak in result["weakest"] if shares[classes.index(weak["name"])] < _RARE / len(classes)]


def _can_suggest(run: Run) -> bool:
    """Whether a command can read the run's images and network again."""
    saved, labelled = read_config(run.folder.path / "settings.toml"), len(run.data.labelled)
    pool_source = "unlabelled" if run.listing.roles.pool_is_named else "labelled"
    on_disk = pool_source in saved and ("labelled" in saved or not labelled)
    return run.data.pool_total > 0 and on_disk and run.settings.run.backbone != OWN_MODULE


def _looked_at(recipe: Recipe, pool: int) -> int:
    return pool if recipe.learner.settings.tuning.head_only else min(pool, _TUNED_SAMPLE)


def _least_sure(examples: list[Examples]) -> list[WeakClass]:
    doubted = sorted(examples, key=lambda each: each["confidence"] or 0)[:-1][:_WEAKEST]
    return [{"name": each["name"], "count": each["count"], "confidence": each["confidence"]} for each in doubted]


def _save_examples(run: Run, model: Model, pool: Images, classes: np.ndarray) -> list[Examples]:
    """Of the images that the model gives to each class, the surest and the least sure, with no two of one group."""
    probabilities = model.probabilities(pool)
    guesses, confidence = probabilities.argmax(1), probabilities.max(1)
    most = int(np.clip(_MOST_PICTURES // (2 * len(classes)), 1, _SHOWN))

    def saved(rows: np.ndarray, name: str) -> list[Example]:
        examples: list[Example] = []
        for number, (row, pixels) in enumerate(zip(rows, pool.pixels(rows), strict=True)):
            save_picture(run.folder.path / (picture := f"report_files/{name}-{number}.png"), pixels)
            examples.append({"picture": picture, "confidence": float(confidence[row])})
        return examples

    def of_class(label: int) -> Examples:
        members = np.flatnonzero(guesses == label)
        ranked = members[np.argsort(-confidence[members], kind="stable")]
        distinct = ranked[np.sort(np.unique(pool.groups[ranked], return_index=True)[1])]
        ranked = distinct if len(distinct) >= 2 * most else ranked
        top = min(most, (len(ranked) + 1) // 2)
        return {
            "name": model.classes[label],
            "count": len(members),
            "share": len(members) / len(pool),
            "confidence": float(np.median(confidence[members])) if len(members) else None,
            "surest": saved(ranked[:top], f"surest-{label}"),
            "least_sure": saved(ranked[top:][-most:], f"least-sure-{label}"),
        }

    return [of_class(label) for label in classes]
