"""From a request to a run with its plan and images. Of several ranks, the first owns the folder and makes the plan."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fewlabel.data.checks.inventory import inventory
from fewlabel.data.listing import Data, Listing
from fewlabel.data.readers.tables import write_table
from fewlabel.errors import FewlabelError
from fewlabel.recipes.announcing import announce
from fewlabel.recipes.auto import make_plan
from fewlabel.runs.folder import RunFolder
from fewlabel.runs.request import Request
from fewlabel.runs.run import Run, Verb
from fewlabel.runs.variant_groups import regrouped
from fewlabel.runtime import distributed
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import finding_line, say


@contextmanager
def claimed(out: Path, request: Request, listing: Listing, clock: Clock) -> Iterator[RunFolder]:
    """The run's folder. Later ranks get a temporary one each, so they run the same code and share no file system."""
    team = distributed.current()
    with ExitStack() as stack:
        with team.apart():
            path = out if team.first else Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
            folder = RunFolder(path, request.identity(), listing.fingerprint, listing.paths, clock, request.code())
            stack.enter_context(folder)
        yield folder


def begin(request: Request, listing: Listing, folder: RunFolder, clock: Clock, verb: Verb) -> Run:
    """The first rank goes ahead, so that the others on its machine find the weights downloaded and images decoded."""
    team = distributed.current()
    if folder.plan:
        say(f"Resuming the run in {folder.path}.")
    elif "steps" not in request.values:
        say("Making a plan for this machine and these images.")
    with team.apart():
        if run := _planned(request, listing, folder, clock, verb) if team.first else None:
            folder.bind(inventory(listing, run.data))
    plan = team.from_first(lambda: folder.plan)
    with team.apart():
        if run is None:
            assert plan is not None
            folder.save_plan(plan, {})
            run = _planned(request, listing, folder, clock, verb)
    if team.size > 1 and len(set(team.collect(_digest(run.data)))) > 1:
        raise FewlabelError("The processes of this run see different images or labels. Give every machine the same.")

    data, linked = regrouped(run.data, run.recipe.learner, listing)
    for line in filter(None, [*map(finding_line, data.findings), linked]):
        say(line)
    if not (draw := folder.path / "labelled.csv").exists():
        names = np.array(data.classes, object)[data.labelled.labels]
        write_table(draw, {"path": data.labelled.keys, "label": names, "source": data.labelled.label_sources})
    return replace(run, data=data, linked=linked)


def _planned(request: Request, listing: Listing, folder: RunFolder, clock: Clock, verb: Verb) -> Run:
    """Fix the plan, or take up the saved one, and decode the images that it needs."""
    plan = make_plan(replace(request, values=folder.plan or request.values), listing, clock, verb.jobs)
    announce(plan, listing, clock)
    data = listing.load(plan.settings.run.side, plan.pool)
    folder.save_plan(plan.settings.flat() | request.verb_values(), request.source_paths())
    return Run(folder, plan.recipe, data, listing)


def _digest(data: Data) -> bytes:
    parts = data.labelled, data.pool, data.validation, data.test
    return hashlib.sha256(b"|".join(part.hashes.tobytes() + part.labels.tobytes() for part in parts)).digest()
