"""What is settled once for all the runs that are compared: backbone, input size, batch size and steps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from xxhash import xxh3_128_hexdigest

from fewlabel.data.listing import Listing, list_sources
from fewlabel.data.readers.sources import open_source
from fewlabel.data.settings import DataSettings
from fewlabel.errors import FewlabelError
from fewlabel.recipes.auto import Plan, make_plan
from fewlabel.runs.request import SOURCE_KEYS
from fewlabel.runtime.clock import Clock
from fewlabel.studies.jobs import Job, digest

Protocol = dict[str, Any]

_SETTLED = {"backbone", "size", "side", "batch_size", "mirror", "name_prior", "face_prompts", "inner_layers"}
_DECIDING = _SETTLED | {"labelled", "faces", "tune", "preset", "minutes", "steps", "device"}


def protocol_key(job: Job) -> str:
    """The same for runs that differ only in method, labels, seed, pool or their training's details."""
    return digest({key: value for key, value in job.values.items() if key in _DECIDING})


def settle(jobs: Sequence[Job]) -> Protocol:
    """Choose what the runs of one protocol leave open, as ``train`` would for the most demanding of them."""
    network = _network(max(jobs, key=lambda job: job.command == "grow"))
    if "steps" in jobs[0].values:
        return network
    job = max((following(job, network) for job in jobs), key=_demands)
    plan, listing = plan_for(job)
    run = plan.settings.run
    schedule: Protocol = {"steps": run.steps}
    if plan.seconds is not None:  # the time budget has also cut the pool
        schedule |= {"pool_limit": run.pool_limit} if 0 < run.pool_limit < listing.counts.pool else {}
    return network | schedule


def following(job: Job, protocol: Protocol) -> Job:
    """The job with its open settings filled in. That changes its name, so this is only for carrying it out."""
    idle = set() if job.request().before_planning().method.uses_pool() else {"pool_limit"}
    values = {key: value for key, value in protocol.items() if key not in idle} | job.values
    values["backbone"] = protocol["backbone"]  # in place of "auto"
    if "steps" in values:
        values.pop("minutes", None)
    return replace(job, values=values)


def plan_for(job: Job) -> tuple[Plan, Listing]:
    request = job.request()
    return make_plan(request, listing := request.listing(), Clock(), job.verb().jobs), listing


def _network(job: Job) -> Protocol:
    """Judged by the labelled source alone, or a pool of other pictures would change the network that it is for."""
    request = job.request()
    asked = request.before_planning()
    values = {key: value for key, value in request.values.items() if key in {*_DECIDING, "dtype"} - {"minutes"}}
    options = replace(request, values=values | {"method": "supervised", "steps": 1}, classes={})
    reading = DataSettings.model_validate_json(asked.data.reading)
    listing = list_sources(replace(request.sources, unlabelled=()), reading, 0)
    settings = make_plan(options, listing, Clock(), lambda *_: []).settings
    return settings.run.model_dump(include=_SETTLED - settings.idle_keys)


def _demands(job: Job) -> tuple[int, ...]:
    with suppress(FewlabelError):  # that run will fail by itself
        counts, settings = job.request().listing().counts, job.request().before_planning()
        if counts.pool or not settings.method.uses_pool():
            return job.command == "grow", settings.pool_batch, counts.pool // 1000, counts.labelled
    return (-1,)


def fingerprints(jobs: Sequence[Job]) -> list[dict[str, str]]:
    """For each run, a digest of each of its sources, which changes when a file or a label does."""
    known: dict[tuple[str, str, bool], str] = {}
    found = []
    for job in jobs:
        data = DataSettings.model_validate(
            {key: job.values[key] for key in job.values.keys() & DataSettings.model_fields}
        )
        prints: dict[str, str] = {}
        for role in SOURCE_KEYS:
            sources = job.values.get(role, [])
            for source in sources if isinstance(sources, list) else [sources]:
                if (key := (source, data.reading, role != "unlabelled")) not in known:
                    rows = open_source(source, data, key[2]).rows.select("key", "stamp", "label", "subject")
                    known[key] = xxh3_128_hexdigest(rows.sort("key", "label").write_csv().encode())
                prints.setdefault(source, known[key])
        found.append(prints)
    return found
