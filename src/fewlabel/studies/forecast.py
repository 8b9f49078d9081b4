"""How long a study's runs will take, from a moment's measurement of each kind of step."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from fewlabel.errors import FewlabelError
from fewlabel.recipes.auto import expected_seconds
from fewlabel.recipes.costs import Costs, measure_costs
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
    measured: dict[str, Costs] = {}
    filling: dict[Hashable, float] = {}
    runs: list[float | str] = []
    for job in jobs:
        try:
            plan, listing = plan_for(job)
            settings, counts = plan.learner.settings, listing.counts
            whole_numbers = [value for value in settings.method_settings.model_dump().values() if type(value) is int]
            run, data = settings.run, settings.data
            if (kind := digest([run.method, whole_numbers, run.passes, run.pool_views])) not in measured:
                measured[kind] = measure_costs(plan.learner, listing, _PATIENCE)
        except FewlabelError as error:
            runs.append(str(error))
            continue
        costs = measured[kind]
        runs.append(_OVERHEAD + expected_seconds(settings, listing, replace(costs, decode=0, trunk=0), job.demand))

        # Smaller draws of one seed lie within its largest, so each view of each sample counts once.
        pool = counts.pool if job.demand.whole_pool else min(run.pool_limit, counts.pool)
        samples = {
            "labelled": (run.seed if data.draws_labels else None, counts.labelled),
            "pool": (digest([job.values.get("unlabelled"), run.seed if data.pool_seed is None else None]), pool),
            "scored": (None, counts.test + counts.validation),
        }
        for role, (sample, count) in samples.items():
            views: list[Hashable] = [(view, number) for of, view, number in costs.views if of == role] or [None]
            for work, seconds in [("decoding", costs.decode), *((view, costs.trunk) for view in views)]:
                filling[role, sample, work] = max(filling.get((role, sample, work), 0.0), count * seconds)
    return Forecast(runs, sum(filling.values()))
