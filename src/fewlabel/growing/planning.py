"""The defaults of ``grow``, and how many rounds and views its time budget allows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fewlabel.data.listing import Counts
from fewlabel.errors import FewlabelError
from fewlabel.growing.scorer import PROTOTYPE_IMAGES
from fewlabel.growing.settings import LONGER_FINAL_HEAD, PAPER, PAPER_STEPS, grow_settings
from fewlabel.recipes.costs import Costs
from fewlabel.recipes.learner import STARTING_SAMPLE
from fewlabel.recipes.planning import Demand
from fewlabel.recipes.request import Request
from fewlabel.recipes.settings import Settings

_MOST_VIEWS = 8
_VIEW_SHARE = 0.25  # of the budget: further views gain little, and a small job should end early


def with_grow_defaults(request: Request) -> Request:
    """IL-E wraps ordinary supervised training, unless the user names a method."""
    values: dict[str, Any] = {"method": "supervised"}
    if request.values.get("preset") == "paper":
        values |= PAPER | ({} if request.values.keys() & {"steps", "minutes"} else {"steps": PAPER_STEPS})
    values |= request.values
    settings = replace(request, values=values).settings()
    grow = grow_settings(settings)
    values["held_folds"] = 0 if grow.calibration == "training" else settings.run.folds  # over a saved plan's too
    if settings.data.labelled_in_pool:
        raise FewlabelError("grow cannot use labelled_in_pool: no test could be trusted with labels in the pool.")
    if grow.measure_weights != "learned" and not any(grow.measure_weights):
        raise FewlabelError("At least one of the measure_weights must be above zero.")
    return replace(request, values=values)


def _seconds(costs: Costs, settings: Settings, counts: Counts) -> float:
    """Beyond what ``train`` would need, which is one training for each fold and one for the final model."""
    run, grow = settings.run, grow_settings(settings)
    images, on_training = counts.labelled + counts.pool, grow.calibration == "training"
    fits = grow.rounds * (1 if on_training else run.folds)
    baselines = run.baseline and not settings.method.uses_pool()  # the others are counted already
    scored = counts.test + counts.validation
    baseline_fits = baselines * (1 + (0 if scored else run.held_folds))
    longer = (LONGER_FINAL_HEAD - 1) * (run.tune == "head")
    training = run.steps * ((fits + longer - run.held_folds) * costs.step + baseline_fits * costs.baseline_step)
    reading = (counts.pool * (grow.views - 1) + counts.labelled * max(grow.views - run.labelled_views, 0)) * costs.trunk
    for_each_fit = images if on_training else 2 * STARTING_SAMPLE + 10 * PROTOTYPE_IMAGES + counts.labelled / 5
    predicted = grow.rounds * grow.views * images + fits * for_each_fit + baselines * scored
    predicted += 5000 + (0 if on_training or run.tune == "scratch" else images)  # the final adjustment, and foreignness
    return training + reading + predicted * (costs.tail + 1e-5) + 0.2 * fits + images * 1e-4 + 4


def _settle(settings: Settings, seconds: Callable[[Settings], float], budget: float) -> Settings:
    """Rounds give way before each training is cut below a third of what it needs. Spare time goes to views."""
    grow = grow_settings(settings)

    def having(base: Settings, **values: int) -> Settings:
        return replace(base, extra=grow_settings(base).model_copy(update=values))

    if "rounds" not in grow.model_fields_set:
        hurried = settings.changed(steps=max(settings.run.steps // 3, 1))
        fitting = [count for count in range(1, grow.rounds + 1) if seconds(having(hurried, rounds=count)) <= budget]
        settings = having(settings, rounds=max(fitting, default=1))
    if "views" not in grow.model_fields_set:
        limit = min(budget, seconds(settings) + _VIEW_SHARE * budget)
        fitting = [count for count in range(1, _MOST_VIEWS + 1) if seconds(having(settings, views=count)) <= limit]
        settings = having(settings, views=max(fitting, default=1))
    return settings


DEMAND = Demand(whole_pool=True, seconds=_seconds, settle=_settle)
