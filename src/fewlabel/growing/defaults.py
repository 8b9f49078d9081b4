"""The defaults of ``grow``, what may vouch for its pool, and the time that it needs beyond ``train``'s."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from fewlabel.data.labels.votes import HAS_LABEL
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.growing import samples
from fewlabel.growing.scorer import PROTOTYPE_IMAGES
from fewlabel.growing.settings import LONGER_FINAL_HEAD, PAPER, PAPER_STEPS, ROUND_KEYS, SEVERAL_ROUNDS, grow_settings
from fewlabel.recipes.auto import Demand
from fewlabel.recipes.costs import Costs
from fewlabel.recipes.learner import STARTING_SAMPLE
from fewlabel.recipes.settings import Settings
from fewlabel.runs.request import Request

Voucher = Literal["answers", "sample", "drawn", "given", "training", "threshold"]


def with_grow_defaults(request: Request) -> Request:
    """The model is ``train``'s. Only the paper's mode wraps plain supervised training, and needs no held-out labels."""
    values: dict[str, Any] = {}
    if request.values.get("preset") == "paper":
        values |= PAPER | ({} if request.values.keys() & {"steps", "minutes"} else {"steps": PAPER_STEPS})
    values |= request.values
    if values.get("calibration") == "training":
        values = {"method": "supervised", "rounds": SEVERAL_ROUNDS} | values | {"held_folds": 0}
    elif values.keys() & ROUND_KEYS or values.get("measure_weights") == "learned":
        values.setdefault("rounds", SEVERAL_ROUNDS)
    settings = replace(request, values=values).settings()
    grow = grow_settings(settings)
    if settings.data.labelled_in_pool:
        raise FewlabelError("grow cannot use labelled_in_pool: no test could be trusted with labels in the pool.")
    if grow.measure_weights != "learned" and not any(grow.measure_weights):
        raise FewlabelError("At least one of the measure_weights must be above zero.")
    return replace(request, values=values)


def voucher(settings: Settings, listing: Listing, person: bool) -> Voucher:
    """What decides on the labels. It never depends on how well any labels would do.

    Given labels speak for the pool only if we drew them from it and no ``person`` is at hand, or if the user says so.
    """
    grow, roles = grow_settings(settings), listing.roles
    if grow.calibration == "training":
        return "training"
    if grow.score_threshold is not None:
        return "threshold"
    if any(map(samples.TOKEN.fullmatch, roles.labelled["sampled"].unique())):
        return "sample"
    if grow.calibration == "held-out":
        return "given"
    drawn = settings.data.draws_labels and not roles.pool_is_named and roles.pool.filter(~HAS_LABEL).is_empty()
    return "drawn" if drawn and grow.calibration == "auto" and not person else "answers"


def demand(person: bool = False) -> Demand:
    return Demand(whole_pool=True, seconds=partial(_seconds, person))


def _seconds(person: bool, costs: Costs, settings: Settings, listing: Listing) -> float:
    run, grow, counts = settings.run, grow_settings(settings), listing.counts
    by, images = voucher(settings, listing, person), counts.labelled + counts.pool
    own_judge = grow.rounds > 1 or settings.method.taught or by == "training"
    fits = grow.rounds * (run.folds if by in ("sample", "drawn", "given") else own_judge)
    longer = (LONGER_FINAL_HEAD - 1) * (run.tune == "head" and by == "training")
    baselines = run.baseline and by == "training" and not settings.method.uses_pool()  # the others are counted already
    fit = 5 * costs.teacher_training or run.steps * (costs.step + 1.2 * run.estimate_shares * costs.baseline_step)
    training = (fits + longer) * fit + baselines * run.steps * costs.baseline_step
    reading = (counts.pool * (grow.views - 1) + counts.labelled * max(grow.views - run.labelled_views, 0)) * costs.trunk
    for_each_fit = images if by == "training" else 2 * STARTING_SAMPLE + 10 * PROTOTYPE_IMAGES + counts.labelled / 5
    predicted = grow.rounds * grow.views * images + fits * for_each_fit + baselines * (counts.test + counts.validation)
    if costs.teacher:  # a head judges the pool, so the tail is passed once
        predicted = grow.views * images
    elif by != "training" and run.tune != "scratch":
        predicted += images  # to tell which are foreign
    return training + reading + (predicted + 1600) * (costs.tail + 1e-5) + 0.2 * fits + images * 1e-4 + 4
