"""Telling the user what a run will do, and what it will give them."""

from fewlabel.data.listing import Listing
from fewlabel.model.storage import saved_bytes
from fewlabel.networks.student import PARENT
from fewlabel.recipes.auto import Plan
from fewlabel.recipes.backbone import Backbone
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import duration, say


def announce(plan: Plan, listing: Listing, clock: Clock, student: bool = False) -> None:
    """The pretrained ``student`` is known to its plan only as a module, and its file takes half of the bytes."""
    run, counts = plan.settings.run, listing.counts
    name, share = (f"the first blocks of {PARENT}", 0.5) if student else (run.backbone, 1.0)
    steps = "" if plan.settings.method.solved else f" for {run.steps:,} steps"
    pool = f" and {min(run.pool_limit, counts.pool):,} of {counts.pool:,} unlabelled" if run.pool_limit else ""
    beside = f" beside {run.beside} at {run.beside_size} px" if run.beside else ""
    say(
        f"Plan: {run.method}{steps} on {counts.labelled:,} labelled{pool} images; {name} at {run.size} px"
        f"{beside}, tune {run.tune}{', with the class names as a prior' * run.name_prior}; {run.device}, {run.dtype}."
    )
    if not run.scores_only:
        megabytes, rate = (
            share * _saved_bytes(plan.recipe.learner.backbone) / 1e6,
            plan.image_seconds and 1 / plan.image_seconds,
        )
        speed = f", and classify about {_rounded(rate)} images a second here" if rate else ""
        say(f"The model will take about {_rounded(megabytes)} MB{speed}.")
    if plan.seconds is not None:
        say(f"Expected to finish in about {duration(plan.seconds)} or sooner.")
        if clock.seconds + plan.seconds > 63 * run.minutes:
            say(f"That is over the budget of {run.minutes:g} min: the least that this job needs does not fit into it.")


def _saved_bytes(backbone: Backbone) -> int:
    frozen = sum(tensor.nbytes for tensor in backbone.trunk.state_dict().values())
    return backbone.bytes - frozen + saved_bytes(backbone.trunk)


def _rounded(value: float) -> str:
    """To two digits."""
    return f"{float(f'{value:.2g}'):,g}"
