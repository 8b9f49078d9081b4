"""What ``train`` does with a recipe: fit it, cross-validate it, calibrate, save and score it beside the baseline."""

from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.shares import label_shares
from fewlabel.data.findings import Exclusion
from fewlabel.data.listing import Data, Listing
from fewlabel.errors import FewlabelError
from fewlabel.model.classifier import Model
from fewlabel.model.familiarising import SLOW_SAMPLE, familiarised
from fewlabel.model.storage import load_model, save_model
from fewlabel.recipes.base import Fitted, Job, Predict, Recipe
from fewlabel.recipes.cross_validation import CrossValidation, HeldOut
from fewlabel.runs.advice import add_advice, advice_jobs
from fewlabel.runs.folder import FORMAT
from fewlabel.runs.result import Result, Split
from fewlabel.runs.run import Run
from fewlabel.runs.scores import Scored, add_scores
from fewlabel.runs.variant_groups import grouping_jobs
from fewlabel.runtime.progress import finding_line, say

_OUTLINE = {"method", "backbone", "size", "tune", "steps", "batch_size", "seed", "name_prior", "device", "dtype"}
_BY_TEACHER = (
    "These figures are for a head on the frozen backbone, like the one that taught the model: there is no time to tune "
    "the model again for each part of the labels. To score the model itself, give --validation or --test."
)


@dataclass(frozen=True)
class Trained:
    """A calibrated model, and the predictions for held-out labels."""

    fitted: Fitted
    held: HeldOut | None


class Training:
    def jobs(self, recipe: Recipe, listing: Listing) -> list[Job]:
        settings, counts = recipe.learner.settings, listing.counts
        pool, checked = min(settings.run.pool_limit, counts.pool), _checked(recipe, counts.labelled)
        jobs = [*grouping_jobs(recipe.learner, counts, pool), *recipe.jobs(counts.labelled, pool)]
        jobs += [*CrossValidation(checked).jobs(counts.labelled, pool), *advice_jobs(recipe, listing)]
        return jobs + concluding_jobs(recipe, listing, _differs_from_baseline(recipe, pool > 0))

    def carry_out(self, run: Run) -> Result:
        return conclude(run, train_model(run))[0]


def train_model(run: Run) -> Trained:
    if not len(run.data.labelled) and not len(run.pool):
        raise FewlabelError("No usable image is left to learn from: all are copies, blank or unreadable.")
    fitted = run.recipe.fit(run.data.labelled, run.pool, run.folder.checkpoint("model"))
    return calibrated(run, fitted, _hold_out(run, _checked(run.recipe, len(run.data.labelled)), "model"), fitted.shares)


def calibrated(run: Run, fitted: Fitted, held: HeldOut | None, shares: np.ndarray | None) -> Trained:
    model, validation = fitted.model, run.data.validation
    if len(validation):
        model = model.with_temperature(fit_temperature(model.logits(validation), validation.labels))
    elif held and not _by_stand_in(run):
        model = model.with_temperature(_temperature(held, shares))
    return Trained(replace(fitted, model=model), held)


def conclude(run: Run, trained: Trained) -> tuple[Result, Model | None]:
    """Save and score the model. Returns the content of ``result.json``, and any baseline that was trained."""
    data, folder, settings, fitted = run.data, run.folder, run.settings, trained.fitted
    for finding in fitted.pool.findings:
        say(finding_line(finding))
    model = fitted.model
    if not settings.run.scores_only:
        seen = run.pool[np.array([key not in fitted.pool.left_out for key in run.pool.keys], bool)]
        model = familiarised(model, data.labelled, seen, gate_steps=settings.run.steps // 4)
        save_model(model, folder.path / "model")
        model = load_model(folder.path, settings.run.device, settings.own).with_cache(run.recipe.learner.backbone.cache)
    scored = _score(model, data, trained.held, fitted.shares)
    compared, baseline = _baseline(run, fitted, scored) if settings.run.baseline and scored else ({}, None)
    shown = (
        _OUTLINE - settings.idle_keys | ({"beside", "beside_size"} if settings.run.beside else set()) | {"name_prior"}
    )
    outline = settings.run.model_dump(include=shown)  # with no paths, since a report may be sent to anyone
    result: Result = {
        "format": FORMAT,
        "classes": data.classes,
        "counts": {
            "labelled": len(data.labelled),
            "unlabelled": data.pool_total,
            "unlabelled_used": len(fitted.pool.images),
            "validation": len(data.validation),
            "test": len(data.test),
            "excluded": len(data.excluded) + len(fitted.pool.left_out),
        },
        "plan": outline
        | {key: PurePath(outline[key]).name for key in ("method", "backbone", "beside") if key in outline},
        "findings": [*data.findings, *fitted.pool.findings],
        "history": fitted.history.points,
    }
    if fitted.shares is not None:
        result["class_shares"] = fitted.shares.tolist()
    add_scores(result, scored, compared, folder.path)
    if trained.held and _by_stand_in(run):
        result["estimate"]["by"] = "teacher"
        result["verdict"] += [_BY_TEACHER] * (not len(data.test) and not len(data.validation))
    if baseline:
        result.setdefault("baseline", {})["history"] = baseline.history.points
    if fitted.pseudo_labels.any():
        result["pseudo_labels"] = fitted.pseudo_labels.tolist()
    screened = [Exclusion(key, "pool", reason) for key, reason in fitted.pool.left_out.items()]
    replace(data, excluded=[*data.excluded, *screened]).write_excluded(folder.path / "excluded.csv")
    add_advice(result, run, model)
    return result, baseline.model if baseline else None


def concluding_jobs(recipe: Recipe, listing: Listing, differs_from_baseline: bool) -> list[Job]:
    run, counts = recipe.learner.settings.run, listing.counts
    looks_again = not (run.scores_only or recipe.learner.settings.tuning.head_only)
    familiar = Predict(recipe.learner, "pool", min(run.pool_limit, counts.pool, SLOW_SAMPLE) * looks_again)
    return [familiar, *_scoring_jobs(recipe, listing, differs_from_baseline)]


def _scoring_jobs(recipe: Recipe, listing: Listing, differs_from_baseline: bool) -> list[Job]:
    run, counts, baseline = recipe.learner.settings.run, listing.counts, recipe.baseline()
    scoring = [Predict(recipe.learner, "scored", counts.test + 2 * counts.validation)]
    if not (run.baseline and differs_from_baseline and (scoring[0].count or run.held_folds)):
        return [*scoring]
    if scoring[0].count:
        return [*baseline.jobs(counts.labelled, 0), *scoring, *scoring]
    checked = _checked(recipe, counts.labelled)
    held_out = CrossValidation(checked.baseline()).jobs(counts.labelled, 0)
    return held_out + (baseline.jobs(counts.labelled, 0) if checked is recipe else [])


def _baseline(run: Run, fitted: Fitted, scored: dict[Split, Scored]) -> tuple[dict[Split, Scored], Fitted | None]:
    """From people's labels alone, or else from the class names. A model that used no more is its own baseline."""
    data, given = run.data, run.data.labelled[run.data.labelled.label_sources != "model"]
    if not len(data.labelled):
        named = calibrated(run, run.recipe.learner.names_only(run.pool), None, None).fitted
        return _score(named.model, data, None, None), named
    if not len(given):
        return {}, None
    if not _differs_from_baseline(run.recipe, len(fitted.pool.images) > 0) and fitted.labels_used == len(given):
        return scored, None
    held = None
    if not len(data.test) and not len(data.validation):
        held = _hold_out(run, _checked(run.recipe, len(data.labelled)).baseline(), "baseline")
    if held and _by_stand_in(run):
        return {"estimate": _estimate(held, fitted.shares)}, None
    baseline = run.recipe.baseline().fit(
        given, given[:0], run.folder.checkpoint("baseline"), "Training on the labels alone"
    )
    return _score(calibrated(run, baseline, held, fitted.shares).fitted.model, data, held, fitted.shares), baseline


def _differs_from_baseline(recipe: Recipe, uses_pool: bool) -> bool:
    learner = recipe.learner
    by_method = uses_pool if learner.settings.method.uses_pool() else learner.labels_only() is not learner
    return by_method or learner.settings.run.recipe != "auto"


def _checked(recipe: Recipe, labelled: int) -> Recipe:
    """What cross-validation trains again."""
    return recipe.stand_in(labelled) if recipe.learner.settings.run.held_by == "teacher" else recipe


def _by_stand_in(run: Run) -> bool:
    return _checked(run.recipe, len(run.data.labelled)) is not run.recipe


def _hold_out(run: Run, recipe: Recipe, name: str) -> HeldOut | None:
    title, checkpoint = f"Checking the {name} on held-out labels, part", run.folder.checkpoint
    return CrossValidation(recipe).run(run.data.labelled, run.pool, lambda fold: checkpoint(f"{name}-{fold}"), title)


def _weights(held: HeldOut, shares: np.ndarray | None) -> np.ndarray | None:
    """A model that is adapted to the pool's mix of classes is judged on that mix."""
    labels = held.images.labels
    return None if shares is None else (shares / label_shares(labels, len(shares)))[labels]


def _temperature(held: HeldOut, shares: np.ndarray | None) -> float:
    return fit_temperature(held.logits, held.images.labels, _weights(held, shares))


def _estimate(held: HeldOut, shares: np.ndarray | None) -> Scored:
    return Scored.of_logits(held.images, held.logits, _temperature(held, shares), _weights(held, shares), held.balanced)


def _score(model: Model, data: Data, held: HeldOut | None, shares: np.ndarray | None) -> dict[Split, Scored]:
    scored: dict[Split, Scored] = {"test": Scored.of(model, data.test)} if len(data.test) else {}
    if len(data.validation):  # those labels chose nothing but the temperature, which changes no prediction
        scored["validation"] = scored["estimate"] = Scored.of(model, data.validation)
    if held:
        scored["estimate"] = _estimate(held, shares)
    return scored
