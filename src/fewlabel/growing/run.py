"""A growing run from its plan to its result."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fewlabel.analysis.matching import Profile, match
from fewlabel.errors import FewlabelError
from fewlabel.growing import exhibits, label_files
from fewlabel.growing.admission import FOREIGN
from fewlabel.growing.crossfit import CrossFit
from fewlabel.growing.outcome import Outcome, by_held_out_labels, by_training_labels
from fewlabel.growing.questions import Questions, write_questions
from fewlabel.growing.rounds import true_precision
from fewlabel.growing.samples import draw_sample
from fewlabel.growing.scorer import fit_with
from fewlabel.growing.settings import LONGER_FINAL_HEAD, grow_settings
from fewlabel.growing.standing import untrained_features
from fewlabel.growing.task import Task
from fewlabel.model.classifier import Model
from fewlabel.progress import counted, say
from fewlabel.recipes.estimate import HeldOut
from fewlabel.recipes.learner import Fitted
from fewlabel.recipes.run import Run, conclude, hold_out

_PROFILED, _PROFILED_FOR_A_CLASS = 3000, 500  # pool images for adjusting the final model: fewer would add noise


def grow_labels(run: Run) -> dict[str, Any]:
    """Run the rounds, admit labels, train the final model on them and write everything. Returns the result."""
    task, grow, folder = Task.of(run.data), grow_settings(run.learner.settings), run.folder
    if not len(task.pool):
        raise FewlabelError("No usable unlabelled image is left to label: all are copies, blank or unreadable.")
    if not len(task.labelled):
        raise FewlabelError("A model made all of these labels. Growing needs labels that a person gave.")
    parts = "" if grow.calibration == "training" else f" in each of {run.learner.settings.run.folds} parts"
    images = counted(len(task.pool), "{n} image{|s}")
    say(f"Growing: {images} to judge; rounds{parts}: up to {grow.rounds}; views: {grow.views}.")
    saved = folder.checkpoint("model").with_name("rounds")
    if grow.calibration == "training":
        outcome = by_training_labels(run.learner, task, run.data.validation, saved)
    else:
        outcome = by_held_out_labels(run.learner, task, saved)

    fitted = _final_model(run, task, outcome)
    # Folds that were adapted to a foreign pool say nothing about a final model that was not.
    adapted = outcome.crossed is not None and outcome.profile is not None
    result = conclude(run, fitted, _held_out(task, outcome.crossed) if outcome.crossed and adapted else hold_out(run))
    result["counts"] |= {
        "labelled": len(task.labelled),
        "unlabelled": len(task.pool),
        "added": int((outcome.added >= 0).sum()),
        "review": _write_labels(run, task, outcome),
    }
    result["plan"] |= {"rounds": grow.rounds, "views": grow.views, "calibration": grow.calibration}
    result["precision"] = outcome.precision | {"true": true_precision(outcome.added, task.hidden_labels)}
    if not run.learner.settings.run.scores_only:
        trained = "history" in result.get("baseline", {})
        result["growth"] = exhibits.describe_growth(task, outcome, folder.path)
        result["growth"]["embedding"] = _embedding(run, task, outcome, fitted.model, trained)
    return result


def _final_model(run: Run, task: Task, outcome: Outcome) -> Fitted:
    pool = task.pool[usable := outcome.problems != FOREIGN]
    checkpoint, title = run.folder.checkpoint("model"), "Training the final model"
    learner = run.learner
    if learner.settings.run.tune == "head":  # its steps are cheap, and with too few it ends up below the baseline
        growth = 1 + (outcome.trained_on >= 0).sum() / len(task.labelled)
        learner = learner.changed(steps=round(learner.settings.run.steps * min(growth, LONGER_FINAL_HEAD)))
    fitted, _ = fit_with(learner, task.labelled, pool, outcome.trained_on[usable], checkpoint, title)
    if outcome.profile is None:
        used = np.isin(pool.keys, fitted.study.pool.keys) | (outcome.trained_on[usable] >= 0)
        return replace(fitted, study=replace(fitted.study, pool=pool[used]))
    count = max(_PROFILED, _PROFILED_FOR_A_CLASS * len(task.classes) * fitted.model.network.head_only)
    _aim(fitted.model, fitted.model.logits(pool[:: -(-len(pool) // count)]), outcome.profile)
    return replace(fitted, study=replace(fitted.study, pool=pool, shares=outcome.profile.shares))


@torch.no_grad()
def _aim(model: Model, pool_logits: np.ndarray, profile: Profile) -> None:
    """Undo the skew towards the classes that grew most, in the classifier's own weights."""
    adjustment, network = match(pool_logits, profile, len(pool_logits)), model.network
    origin, bias = torch.zeros_like(network.centre), network.classifier.bias
    wanted = network.classify(origin) / adjustment.temperature + torch.as_tensor(adjustment.offsets).to(bias)
    bias.fill_(1)  # shows how much the network amplifies its bias
    bias.copy_(wanted / network.classify(origin))
    for weights in network.classifier.weight, network.prior:
        weights /= adjustment.temperature


def _held_out(task: Task, crossed: CrossFit) -> HeldOut | None:
    """The images that ``cross_validate`` would hold out, in its order, so that the baseline can be paired with them."""
    given, folds = task.labelled, crossed.folds[task.is_labelled]
    scorable = given.label_sources == "given"
    rows = np.concatenate(
        [
            np.flatnonzero((folds == fold) & scorable & np.isin(given.labels, given.labels[folds != fold]))
            for fold in np.unique(folds)
        ]
    )
    return HeldOut(given[rows], np.log(crossed.judgement.probabilities[rows] + 1e-30)) if len(rows) else None


def _write_labels(run: Run, task: Task, outcome: Outcome) -> int:
    """Returns the number of given labels that are listed for review."""
    folder, crossed = run.folder.path, outcome.crossed
    label_files.write_labels(folder / label_files.LABELS, task, outcome, run.data)
    if grow_settings(run.learner.settings).class_folders:
        label_files.write_class_folders(folder / label_files.FOLDERS, task, outcome.added)
    if crossed is None:
        return 0
    if (size := outcome.precision.get("sample_size")) and not (folder / label_files.SAMPLE).exists():
        rows, token = draw_sample(task, size, run.learner.settings.run.seed)
        guesses = crossed.judgement.guesses[~task.is_labelled][rows]
        questions = Questions(task.classes, task.pool[rows], guesses, outcome.confidence[rows], token)
        write_questions(questions, folder / label_files.SAMPLE)
    return label_files.write_review(folder / label_files.REVIEW, task, crossed.judgement)


def _embedding(run: Run, task: Task, outcome: Outcome, model: Model, trained: bool) -> dict[str, Any]:
    """The first map is a ``trained`` baseline's, free from its checkpoint, or else that of the untrained network."""
    images = exhibits.mapped_images(task, outcome.added)
    if trained:
        checkpoint = run.folder.checkpoint("baseline")
        before = run.learner.labels_only().fit(task.labelled, None, checkpoint).model.embeddings(images)
    else:
        before = untrained_features(run.learner, images)
    return exhibits.embedding_maps(images, before, model.embeddings(images)) | {"trained": trained}
