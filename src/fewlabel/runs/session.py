"""Starting a run on several ranks. The first one owns the run folder and makes the plan; the others follow it."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fewlabel.data.checks.inventory import inventory
from fewlabel.data.listing import Data, Listing
from fewlabel.errors import FewlabelError
from fewlabel.recipes.auto import Demand
from fewlabel.runs.folder import RunFolder
from fewlabel.runs.request import Request
from fewlabel.runs.run import Run, begin, settle_images
from fewlabel.runtime import distributed
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import say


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


def begin_together(request: Request, listing: Listing, folder: RunFolder, clock: Clock, demand: Demand | None) -> Run:
    """The first rank goes ahead, so that the others on its machine find the weights downloaded and images decoded."""
    team = distributed.current()
    if folder.plan is None and not request.settings().given("steps"):
        say("Making a plan for this machine and these images.")
    with team.apart():
        if run := begin(request, listing, folder, clock, demand) if team.first else None:
            folder.bind(inventory(listing, run.data))
    plan = team.from_first(lambda: folder.plan)
    with team.apart():
        if run is None:
            assert plan is not None
            folder.save_plan(plan, {})
            run = begin(request, listing, folder, clock, demand)
    if team.size > 1 and len(set(team.collect(_digest(run.data)))) > 1:
        raise FewlabelError("The processes of this run see different images or labels. Give every machine the same.")
    return settle_images(run)


def _digest(data: Data) -> bytes:
    parts = data.labelled, data.pool, data.validation, data.test
    return hashlib.sha256(b"|".join(part.hashes.tobytes() + part.labels.tobytes() for part in parts)).digest()
