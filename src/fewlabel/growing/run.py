"""A growing run from its plan to its result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import special
from xxhash import xxh3_64_hexdigest

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.ladder import attempt_risk
from fewlabel.annotation.check import NONE, TOKEN, Check, Guesses
from fewlabel.annotation.check_files import LABELS, find_check, save_check, with_audit_order
from fewlabel.errors import FewlabelError
from fewlabel.growing import label_files, report_data
from fewlabel.growing.calibration_set import untrained_features
from fewlabel.growing.defaults import voucher
from fewlabel.growing.outcome import Outcome, by_held_out_labels, by_training_labels, for_questions
from fewlabel.growing.samples import find_sample
from fewlabel.growing.scorer import fit_with
from fewlabel.growing.settings import LONGER_FINAL_HEAD, grow_settings
from fewlabel.growing.settle import settle
from fewlabel.growing.task import Task
from fewlabel.model.classifier import Model
from fewlabel.recipes.cross_validation import HeldOut
from fewlabel.recipes.learner import Fitted
from fewlabel.runs.run import Run, _calibrated, conclude, hold_out, train_model
from fewlabel.runtime.progress import counted, say


def grow_labels(run: Run, person: bool) -> dict[str, Any]:
    """Train the model, judge the pool, add what can be vouched for, and write everything. Returns the result."""
    task, grow, folder = Task.of(run.data, run.listing.roles), grow_settings(run.learner.settings), run.folder.path
    if not len(task.pool):
        raise FewlabelError("No usable unlabelled image is left to label: all are copies, blank or unreadable.")
    if not len(task.labelled):
        raise FewlabelError("A model made all of these labels. Growing needs labels that a person gave.")
    run = replace(run, data=replace(run.data, labelled=task.labelled, pool=task.pool))
    earlier, attempts = _earlier_check(run, task)
    sample = find_sample(task)
    fitted, held, outcome = _judged(run, task, person, sample, attempt_risk(attempts + 1))

    result = conclude(run, fitted, held)
    result["counts"] |= {"unlabelled": len(task.pool), "review": _write_review(run, task, outcome, held)}
    result["plan"] |= {"rounds": grow.rounds, "views": grow.views, "calibration": grow.calibration}
    result["precision"] = outcome.precision
    if not run.learner.settings.run.scores_only:
        result["growth"] = report_data.describe_growth(task, outcome, folder)
        result["growth"]["embedding"] = _embedding(run, task, fitted.model, "history" in result.get("baseline", {}))

    left_out = _left_out(run, fitted.model)
    label_files.write_labels(folder / LABELS, task, outcome, left_out)
    check = first_check(folder, task, outcome, sample, list(left_out), attempts + outcome.tried)
    if grow.calibration != "training" and grow.score_threshold is None:
        if earlier and not check.audits and check.take_over(earlier):
            say("The answers go on with the check that they were drawn for.")
        check.reconsider(informed=True)
    save_check(folder, check, afresh=True)
    if grow.class_folders:
        (folder / label_files.FOLDERS).mkdir(exist_ok=True)
    return settle(folder, check, result, np.empty(0, int), lambda: task.images)


def _judged(
    run: Run, task: Task, person: bool, sample: np.ndarray, risk: float
) -> tuple[Fitted, HeldOut | None, Outcome]:
    learner, saved = run.learner, run.folder.checkpoint("model").with_name("rounds")
    by, judging = voucher(learner.settings, run.listing, person), counted(len(task.pool), "Judging {n} image{|s}.")
    if by == "training":
        say(judging)
        outcome, added = by_training_labels(learner, task, run.data.validation, saved)
        fitted = _grown_model(run, task, added)
        guesses = np.where(outcome.added >= 0, outcome.added, fitted.model.logits(task.pool).argmax(1))
        return fitted, None, replace(outcome, guesses=guesses)

    run.refuse_one_group()
    fitted, held = train_model(run), hold_out(run)
    say(judging)
    if by in ("drawn", "given") or (by == "sample" and (sample & task.is_labelled).any()):
        return fitted, held, by_held_out_labels(learner, task, by, sample, risk, saved)
    model = _calibrated(fitted.model, run.data, held, fitted.study.shares if len(fitted.study.pool) else None)
    return fitted, held, for_questions(learner, task, replace(fitted, model=model), saved)


def _grown_model(run: Run, task: Task, added: np.ndarray) -> Fitted:
    learner, checkpoint = run.learner, run.folder.checkpoint("model")
    if learner.settings.run.tune == "head":  # its steps are cheap, and with too few it ends up below the baseline
        growth = 1 + (added >= 0).sum() / len(task.labelled)
        learner = learner.changed(steps=round(learner.settings.run.steps * min(growth, LONGER_FINAL_HEAD)))
    fitted, _ = fit_with(learner, task.labelled, task.pool, added, checkpoint, "Training the final model")
    used = np.isin(task.pool.keys, fitted.study.pool.keys) | (added >= 0)
    return replace(fitted, study=replace(fitted.study, pool=task.pool[used]))


def _earlier_check(run: Run, task: Task) -> tuple[Check | None, int]:
    """The check that answers among the labels were drawn for, and the attempts that were made on this pool."""
    matches = [match for token in set(task.images.sampled) if (match := TOKEN.fullmatch(token))]
    near = {run.folder.path.resolve().parent, *(path.parent for path in run.listing.paths if path.is_file())}
    earlier = find_check({match[1] for match in matches}, near) if matches else None
    if earlier and not any(key in earlier.row_of for key in task.pool.keys):  # it was about another pool
        return None, 0
    return earlier, max([earlier.attempts if earlier else 0, *(int(match[2]) for match in matches)])


def first_check(
    folder: Path, task: Task, outcome: Outcome, sample: np.ndarray, left_out: list[str], attempts: int
) -> Check:
    """Its rows are ``task.images``, and then the images that were left out."""

    def padded(pool: np.ndarray, filler: float) -> np.ndarray:
        return np.pad(pool, (len(task.labelled), len(left_out)), constant_values=filler)

    guesses = Guesses(
        keys=np.array([*task.images.keys, *left_out], object),
        labels=padded(outcome.guesses, NONE),
        scores=padded(outcome.scores, -np.inf),
        confidence=padded(outcome.confidence, 0),
        features=np.pad(outcome.features.astype(np.float16), ((0, len(left_out)), (0, 0))),
        added=padded(outcome.added, NONE),
        hidden=padded(task.hidden_labels, NONE),
        sample=np.flatnonzero(sample),
    )
    answers = padded(task.unclassed, NONE)
    answers[: len(task.labelled)] = task.labelled.labels
    answered = (answers != NONE) & np.pad(task.from_pool, (0, len(left_out)))
    name, promised = xxh3_64_hexdigest(guesses.scores.tobytes())[:10], outcome.precision["guarantee"] != "none"
    guesses, precision = with_audit_order(folder, guesses), outcome.precision["asked"]
    return Check(name, task.classes, precision, guesses, answers, answered, promised, attempts=attempts)


def _left_out(run: Run, model: Model) -> dict[str, tuple[str, str]]:
    """The pool's copies and blank and unreadable images, each with the reason and, if it can be read, a guess."""
    reasons = {left.key: left.reason for left in run.data.excluded if left.role == "pool"}
    images = run.listing.readable(run.listing.roles.pool.filter(pl.col("key").is_in(list(reasons))), model.card.side)
    guesses = dict(zip(images.keys, np.array(model.classes, object)[model.logits(images).argmax(1)], strict=True))
    return {key: (reason, guesses.get(key, "")) for key, reason in reasons.items()}


def _write_review(run: Run, task: Task, outcome: Outcome, held: HeldOut | None) -> int:
    """Returns the number of given labels that are listed for review."""
    if held and not outcome.held:
        logits = held.logits / fit_temperature(held.logits, held.images.labels)
        held = replace(held, logits=special.log_softmax(logits, axis=1))
    if (held := outcome.held or held) is None or outcome.mix is None:
        return 0
    file = run.folder.path / label_files.REVIEW
    return label_files.write_review(file, held, task.classes, task.labelled.labels, outcome.mix)


def _embedding(run: Run, task: Task, model: Model, trained: bool) -> dict[str, Any]:
    """The first map is a ``trained`` baseline's, free from its checkpoint, or else that of the untrained network."""
    images = task.images[rows := report_data.mapped_rows(task)]
    if trained:
        checkpoint = run.folder.checkpoint("baseline")
        before = run.learner.labels_only().fit(task.labelled, None, checkpoint).model.embeddings(images)
    else:
        before = untrained_features(run.learner, images)
    return report_data.embedding_maps(task, rows, before, model.embeddings(images)) | {"trained": trained}
