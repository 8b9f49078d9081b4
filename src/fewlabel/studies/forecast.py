"""How long a study's runs will take, from a moment's measurement of each kind of step."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from fewlabel.errors import FewlabelError
from fewlabel.recipes.budget import price
from fewlabel.recipes.speeds import MeasuredSpeeds
from fewlabel.studies.jobs import Job, digest
from fewlabel.studies.protocol import plan_for

_PATIENCE = 0.3
_OVERHEAD = 0.5  # seconds for a run to check its images and write its result


@dataclass(frozen=True)
class Forecast:
    runs: list[float | str]
    """For each run its seconds once the cache is warm, or why it will fail."""
    filling: float
    """Seconds to fill an empty cache. The runs share that work."""


def forecast(jobs: Sequence[Job]) -> Forecast:
    """``jobs`` follow one protocol."""
    speeds: MeasuredSpeeds | None = None
    filling: dict[Hashable, float] = {}
    runs: list[float | str] = []
    for job in jobs:
        try:
            plan, listing = plan_for(job)
            run, data = plan.settings.run, plan.settings.data
            speeds = MeasuredSpeeds(listing, run.side, _PATIENCE, like=speeds, count_cache=False)
            cost = price(plan.jobs, speeds)
        except FewlabelError as error:
            runs.append(str(error))
            continue
        runs.append(_OVERHEAD + cost.own)
        # Smaller draws of one seed lie within its largest, so each view of each sample counts once.
        samples = {
            "labelled": run.seed if data.draws_labels else None,
            "pool": digest([job.values.get("unlabelled"), run.seed if data.pool_seed is None else None]),
        }
        for (part, work), seconds in cost.reading.items():
            key = part, samples.get(part), work
            filling[key] = max(filling.get(key, 0.0), seconds)
    return Forecast(runs, sum(filling.values()))
