"""A growing run from its plan to its result."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special
from xxhash import xxh3_64_hexdigest

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.ladder import attempt_risk
from fewlabel.annotation.check import NONE, TOKEN, Check, Guesses
from fewlabel.annotation.check_files import LABELS, find_check, save_check, with_audit_order
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.growing import label_files, report_data
from fewlabel.growing.calibration_set import untrained_features
from fewlabel.growing.defaults import voucher
from fewlabel.growing.outcome import Outcome, by_held_out_labels, by_training_labels, for_questions
from fewlabel.growing.samples import find_sample
from fewlabel.growing.scorer import Judge
from fewlabel.growing.settings import LONGER_FINAL_HEAD, GrowSettings
from fewlabel.growing.settle import settle
from fewlabel.growing.task import Task
from fewlabel.model.classifier import Model
from fewlabel.recipes.base import Compare, Job, Predict, Recipe
from fewlabel.recipes.cross_validation import HeldOut
from fewlabel.recipes.draft import NEEDS_POOL
from fewlabel.recipes.learner import STARTING_SAMPLE
from fewlabel.runs.request import Request
from fewlabel.runs.result import Result
from fewlabel.runs.run import Run
from fewlabel.runs.training import Trained, Training, calibrated, conclude, concluding_jobs, train_model
from fewlabel.runs.variant_groups import grouping_jobs
from fewlabel.runtime.progress import counted, say


@dataclass(frozen=True)
class Growing:
    settings: GrowSettings
    person: bool
    """Whether someone is at hand to answer."""

    @staticmethod
    def of(request: Request, person: bool = False) -> "Growing":
        return Growing(GrowSettings.model_validate(request.verb_values()), person)

    def jobs(self, recipe: Recipe, listing: Listing) -> list[Job]:
        grow, labelled, pool = self.settings, listing.counts.labelled, listing.counts.pool
        if not pool:
            raise FewlabelError(f"This command {NEEDS_POOL}")
        by, judge, learner = voucher(grow, listing, self.person), self._judge(recipe, labelled), recipe.learner
        mapping = Predict(learner, "pool", min(pool, report_data.MAPPED_POOL))
        mapped = [] if learner.settings.run.scores_only else [mapping, mapping]  # before and after training
        around = [*grouping_jobs(learner, listing.counts, pool), *mapped]
        if by == "training":  # where the model learns from up to all of the pool
            final = _lengthened(judge, 1 + pool / labelled).jobs(labelled, pool)
            return [*around, *judge.jobs(labelled, pool) * grow.rounds, *final, *concluding_jobs(recipe, listing, True)]
        judging: list[Job] = [
            Predict(judge.recipe.learner, "pool", pool),
            Compare(labelled + pool),
            Predict(learner, "pool", min(pool, STARTING_SAMPLE)),
        ]
        if by in ("drawn", "given", "sample"):
            parts = learner.settings.run.folds  # whose images, labelled ones too, are all judged in every view
            judging += [
                Predict(judge.recipe.learner, "pool", pool, grow.views),
                Predict(judge.recipe.learner, "labelled", labelled, grow.views),
            ]
            judging += judge.jobs(labelled - labelled // parts, (labelled + pool) // parts) * grow.rounds * parts
        elif self._is_its_own_judge(recipe, labelled):
            judging += judge.scoring_jobs(labelled, pool)
        else:
            judging += judge.jobs(labelled, pool) * grow.rounds
        return [*around, *Training().jobs(recipe, listing), *judging]

    def carry_out(self, run: Run) -> Result:
        """Train the model, judge the pool, add what can be vouched for, and write everything."""
        task, grow, folder = Task.of(run.data, run.listing.roles), self.settings, run.folder.path
        if not len(task.pool):
            raise FewlabelError("No usable unlabelled image is left to label: all are copies, blank or unreadable.")
        if not len(task.labelled):
            raise FewlabelError(
                f"{'A model made all of these labels. ' * bool(len(run.data.labelled))}Growing needs labels that a "
                "person gave. To start without any, use fewlabel label."
            )
        run = replace(run, data=replace(run.data, labelled=task.labelled, pool=task.pool))
        (earlier, attempts), sample = _earlier_check(run, task), find_sample(task)
        trained, outcome = self._judged(run, task, sample, attempt_risk(attempts + 1))

        (result, baseline), model = conclude(run, trained), trained.fitted.model
        result["counts"].update(
            {"unlabelled": len(task.pool), "review": _write_review(run, task, outcome, trained.held)}
        )
        result["plan"] |= {"rounds": grow.rounds, "views": grow.views, "calibration": grow.calibration}
        result["precision"] = outcome.precision
        if not run.settings.run.scores_only:
            result["growth"] = report_data.describe_growth(task, outcome, folder)
            before = baseline.embeddings if baseline else partial(untrained_features, run.recipe.learner)
            result["growth"]["embedding"] = report_data.embedding_maps(task, before, model.embeddings) | {
                "trained": bool(baseline)
            }

        left_out = _left_out(run, model)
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

    def _judged(self, run: Run, task: Task, sample: np.ndarray, risk: float) -> tuple[Trained, Outcome]:
        judge, saved = self._judge(run.recipe, len(task.labelled)), run.folder.checkpoint("model").with_name("rounds")
        by, judging = (
            voucher(self.settings, run.listing, self.person),
            counted(len(task.pool), "Judging {n} image{|s}."),
        )
        if by == "training":
            say(judging)
            outcome, added = by_training_labels(judge, task, run.data.validation, saved)
            final = _lengthened(judge, 1 + (added >= 0).sum() / len(task.labelled))
            fitted = final.fit(
                task.labelled, task.pool, added, run.folder.checkpoint("model"), "Training the final model"
            ).fitted
            used = task.pool[np.isin(task.pool.keys, fitted.pool.images.keys) | (added >= 0)]
            fitted = replace(fitted, pool=replace(fitted.pool, images=used))
            guesses = np.where(outcome.added >= 0, outcome.added, fitted.model.logits(task.pool).argmax(1))
            return calibrated(run, fitted, None, None), replace(outcome, guesses=guesses)

        run.refuse_one_group()
        trained = train_model(run)
        say(judging)
        if by in ("drawn", "given") or (by == "sample" and (sample & task.is_labelled).any()):
            return trained, by_held_out_labels(judge, task, by, sample, risk, saved)
        return trained, for_questions(
            judge, task, trained.fitted, self._is_its_own_judge(run.recipe, len(task.labelled)), saved
        )

    def _judge(self, recipe: Recipe, labelled: int) -> Judge:
        """Where a head can stand in for a tuned network, it reads the pool, so that not every token is cached."""
        return Judge(recipe if self.settings.calibration == "training" else recipe.stand_in(labelled), self.settings)

    def _is_its_own_judge(self, recipe: Recipe, labelled: int) -> bool:
        return self.settings.rounds == 1 and self._judge(recipe, labelled).recipe is recipe


def _lengthened(judge: Judge, growth: float) -> Judge:
    """A head's steps are cheap, and with too few for its grown labels it ends up below the baseline."""
    settings = judge.recipe.learner.settings
    return (
        judge.changed(steps=round(settings.run.steps * min(growth, LONGER_FINAL_HEAD)))
        if settings.tuning.head_only
        else judge
    )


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
        added=padded(np.where(task.unclassed == NONE, outcome.added, NONE), NONE),  # those answers were counted already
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
