"""The defaults of ``grow``, and what may vouch for its pool."""

from dataclasses import replace
from typing import Any, Literal

from fewlabel.data.labels.votes import HAS_LABEL
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.growing import samples
from fewlabel.growing.settings import PAPER, PAPER_STEPS, ROUND_KEYS, SEVERAL_ROUNDS, GrowSettings
from fewlabel.runs.request import Request

Voucher = Literal["answers", "sample", "drawn", "given", "training", "threshold"]


def with_grow_defaults(request: Request) -> Request:
    """The model is ``train``'s. Only the paper's mode wraps plain supervised training, and needs no held-out labels."""
    values: dict[str, Any] = {}
    if request.values.get("preset") == "paper":
        values |= PAPER | ({} if request.values.keys() & {"steps", "minutes"} else {"steps": PAPER_STEPS})
    values.update(request.values)
    if values.get("calibration") == "training":
        values = {"method": "supervised", "rounds": SEVERAL_ROUNDS} | values | {"held_folds": 0}
    elif values.keys() & ROUND_KEYS or values.get("measure_weights") == "learned":
        values.setdefault("rounds", SEVERAL_ROUNDS)
    request = replace(request, values=values)
    settings, grow = request.before_planning(), GrowSettings.model_validate(request.verb_values())
    if settings.data.labelled_in_pool:
        raise FewlabelError("grow cannot use labelled_in_pool: no test could be trusted with labels in the pool.")
    if grow.measure_weights != "learned" and not any(grow.measure_weights):
        raise FewlabelError("At least one of the measure_weights must be above zero.")
    return request


def voucher(grow: GrowSettings, listing: Listing, person: bool) -> Voucher:
    """What decides on the labels. It never depends on how well any labels would do.

    Given labels speak for the pool only if we drew them from it and no ``person`` is at hand, or if the user says so.
    """
    roles = listing.roles
    if grow.calibration == "training":
        return "training"
    if grow.score_threshold is not None:
        return "threshold"
    if any(map(samples.TOKEN.fullmatch, roles.labelled["sampled"].unique())):
        return "sample"
    if grow.calibration == "held-out":
        return "given"
    drawn = listing.settings.draws_labels and not roles.pool_is_named and roles.pool.filter(~HAS_LABEL).is_empty()
    return "drawn" if drawn and grow.calibration == "auto" and not person else "answers"
