"""A run from its request to its result: plan, load, train, save and score."""

from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.shares import label_shares
from fewlabel.data.findings import Exclusion
from fewlabel.data.images import Images
from fewlabel.data.listing import Data, Listing
from fewlabel.data.readers.tables import write_table
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.model.classifier import Model
from fewlabel.model.storage import load_model, save_model
from fewlabel.recipes.auto import Demand, Plan, announce, make_plan
from fewlabel.recipes.cross_validation import HeldOut, cross_validate
from fewlabel.recipes.learner import Fitted, Learner
from fewlabel.recipes.settings import Settings
from fewlabel.runs.folder import FORMAT, RunFolder
from fewlabel.runs.request import Request
from fewlabel.runs.scores import Scored, summarise
from fewlabel.runs.variant_groups import regrouped
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import finding_line, say

_OUTLINE = {"method", "backbone", "size", "tune", "steps", "batch_size", "seed", "name_prior", "device", "dtype"}
#: Settings that mean the same for a head and for a tuned network. Any other one is meant for the default head.
_BESIDE_THE_RECIPE = {
    *DataSettings.model_fields,
    *("preset", "seed", "minutes", "device", "dtype", "size", "side", "mirror", "name_prior", "face_prompts"),
    *("pool_limit", "screen_pool", "estimate_shares", "class_shares", "baseline", "scores_only", "folds", "held_folds"),
}
_BY_TEACHER = (
    "These figures are for a head on the frozen backbone, like the one that taught the model: there is no time to tune "
    "the model again for each part of the labels. To score the model itself, give --validation or --test."
)


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    plan: Plan
    data: Data
    listing: Listing
    linked: str = ""
    """A message that names the images, if any, which put different subjects in one group."""

    def refuse_one_group(self) -> None:
        """For work that cannot do without held-out labels."""
        if len(np.unique(self.data.labelled.groups)) < 2:
            why = self.linked or (
                "They are all of one subject or scene. Label images of others, or if these only look alike, give "
                "--set near_copies=false. Then start again with a new --out."
            )
            raise FewlabelError(f"No labelled image can be held out to check the others. {why}")

    @property
    def learner(self) -> Learner:
        return self.plan.learner

    @property
    def pool(self) -> Images:
        """The pool images to learn from: as many as the plan allows, and none that a person found to be of no class."""
        pool, unclassed = (
            self.data.pool[: self.learner.settings.run.pool_limit],
            set(self.listing.roles.unclassed["key"]),
        )
        return pool[np.array([key not in unclassed for key in pool.keys], bool)]


def begin(request: Request, listing: Listing, folder: RunFolder, clock: Clock, demand: Demand | None = None) -> Run:
    """Fix the plan, or take up the saved one, and decode the images that it needs."""
    if folder.plan:
        say(f"Resuming the run in {folder.path}.")
    settings = request.settings(folder.plan, has_pool=listing.counts.pool > 0)
    given = folder.plan or request.values
    may_tune = given.keys() <= _BESIDE_THE_RECIPE | set(request.extra.model_fields if request.extra else ())
    plan = make_plan(settings, listing, clock, "method" not in given, demand, may_tune)
    announce(plan, listing, clock)
    run = plan.learner.settings.run
    data = listing.load(run.side, None if demand and demand.whole_pool else run.pool_limit)
    folder.save_plan(plan.learner.settings.flat(), request.source_paths())
    return Run(folder, plan, data, listing)


def settle_images(run: Run) -> Run:
    """Complete the groups with the backbone's help, and tell what was found. All ranks do it together."""
    data, linked = regrouped(run.data, run.learner, run.listing)
    for finding in data.findings:
        say(finding_line(finding))
    if linked:
        say(linked)
    if not (draw := run.folder.path / "labelled.csv").exists():
        labelled = data.labelled
        names = np.array(data.classes, object)[labelled.labels]
        write_table(draw, {"path": labelled.keys, "label": names, "source": labelled.label_sources})
    return replace(run, data=data, linked=linked)


def train_model(run: Run) -> Fitted:
    return run.learner.fit(run.data.labelled, run.pool, run.folder.checkpoint("model"))


def hold_out(run: Run, learner: Learner | None = None, name: str = "model") -> HeldOut | None:
    """Cross-validate the run's learner, or another one, as far as the plan has time for."""
    checked = _checked(run)
    learner = learner or checked
    title = f"Checking the {name} on held-out labels, part"
    held = cross_validate(
        learner, run.data.labelled, run.pool, lambda fold: run.folder.checkpoint(f"{name}-{fold}"), title
    )
    return held and replace(held, by_teacher=checked is not run.learner)


def _checked(run: Run) -> Learner:
    """What cross-validation trains again."""
    learner = run.learner
    return learner.teacher(len(run.data.labelled)) if learner.settings.run.held_by == "teacher" else learner


def conclude(run: Run, fitted: Fitted, held: HeldOut | None) -> dict[str, Any]:
    """Calibrate, save and score the final model, beside the baseline. Returns the content of ``result.json``."""
    data, folder, settings, study = run.data, run.folder, run.learner.settings, fitted.study
    shares = study.shares if len(study.pool) else None
    for finding in study.findings:
        say(finding_line(finding))
    model = _calibrated(fitted.model, data, held, shares)
    if not settings.run.scores_only:
        save_model(model, folder.path / "model")
        model = load_model(folder.path, settings.run.device, settings.own).with_cache(run.learner.backbone.cache)
    scored = _score(model, data, held, shares)

    baseline, baseline_curve = _baseline(run, fitted, scored, shares) if settings.run.baseline else ({}, None)
    result = {
        "format": FORMAT,
        "classes": data.classes,
        "counts": {
            "labelled": len(data.labelled),
            "unlabelled": data.pool_total,
            "unlabelled_used": len(study.pool),
            "validation": len(data.validation),
            "test": len(data.test),
            "excluded": len(data.excluded) + len(study.left_out),
        },
        "plan": _public_plan(settings),
        **summarise(scored, baseline, data.classes, folder.path),
        "findings": [*data.findings, *study.findings],
        "history": fitted.history.points,
    }
    if held and held.by_teacher:
        result["estimate"]["by"] = "teacher"
        if not (len(data.test) or len(data.validation)):
            result["verdict"].append(_BY_TEACHER)
    if baseline_curve:
        result["baseline"] = result.get("baseline", {}) | {"history": baseline_curve}
    if shares is not None:
        result["class_shares"] = shares.tolist()
    if fitted.history.pseudo_labels.any():
        result["pseudo_labels"] = fitted.history.pseudo_labels.round().long().tolist()
    screened = [Exclusion(key, "pool", reason) for key, reason in study.left_out.items()]
    replace(data, excluded=[*data.excluded, *screened]).write_excluded(folder.path / "excluded.csv")
    return result


def _weights(held: HeldOut, shares: np.ndarray | None) -> np.ndarray | None:
    """A model that is adapted to the pool's mix of classes is judged on that mix."""
    labels = held.images.labels
    return None if shares is None else (shares / label_shares(labels, len(shares)))[labels]


def _calibrated(model: Model, data: Data, held: HeldOut | None, shares: np.ndarray | None) -> Model:
    if len(data.validation):
        return model.with_temperature(fit_temperature(model.logits(data.validation), data.validation.labels))
    return model.with_temperature(_temperature(held, shares)) if held and not held.by_teacher else model


def _temperature(held: HeldOut, shares: np.ndarray | None) -> float:
    return fit_temperature(held.logits, held.images.labels, _weights(held, shares))


def _estimate(held: HeldOut, shares: np.ndarray | None) -> Scored:
    return Scored.of_logits(held.images, held.logits, _temperature(held, shares), _weights(held, shares))


def _score(model: Model, data: Data, held: HeldOut | None, shares: np.ndarray | None) -> dict[str, Scored]:
    splits = {"test": data.test, "validation": data.validation}
    scored = {split: Scored.of(model, images) for split, images in splits.items() if len(images)}
    if held:
        scored["estimate"] = _estimate(held, shares)
    elif "validation" in scored:  # those labels chose nothing but the temperature, which changes no prediction
        scored["estimate"] = scored["validation"]
    return scored


def _baseline(
    run: Run, fitted: Fitted, scored: dict[str, Scored], shares: np.ndarray | None
) -> tuple[dict[str, Scored], list[dict[str, float]] | None]:
    """Scores and learning curve from people's labels alone. If the model used no more than those, it is its own."""
    data, learner = run.data, run.learner.labels_only()
    given = data.labelled[data.labelled.label_sources != "model"]
    if not len(given) or not scored:
        return {}, None
    supervised = learner is run.learner or run.learner.settings.method.uses_pool()  # which falls back without a pool
    if supervised and not len(fitted.study.pool) and fitted.labels_used == len(given):
        return scored, None
    held = None if len(data.test) or len(data.validation) else hold_out(run, _checked(run).labels_only(), "baseline")
    if held and held.by_teacher:
        return {"estimate": _estimate(held, shares)}, None
    baseline = learner.fit(given, None, run.folder.checkpoint("baseline"), "Training on the labels alone")
    return _score(_calibrated(baseline.model, data, held, shares), data, held, shares), baseline.history.points


def _public_plan(settings: Settings) -> dict[str, Any]:
    """The plan's outline, for a report that may be sent to anyone: no paths."""
    outline = settings.run.model_dump(include=_OUTLINE)
    return outline | {key: PurePath(outline[key]).name for key in ("method", "backbone")}
