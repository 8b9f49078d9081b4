"""Choosing the method, the backbone and how much of it is tuned."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from fewlabel.errors import FewlabelError
from fewlabel.networks.devices import memory_of
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.base import Job
from fewlabel.recipes.budget import price
from fewlabel.recipes.candidates import (
    FOR_FACES,
    FOR_NAMED,
    FOR_OTHERS,
    Candidate,
    image_seconds,
    shows_faces,
    strongest_to_be_had,
)
from fewlabel.recipes.class_names import use_class_names, without_labels
from fewlabel.recipes.draft import Draft
from fewlabel.recipes.learner import Learner
from fewlabel.recipes.options import TUNED
from fewlabel.recipes.speeds import Speeds
from fewlabel.runtime.progress import say

_SECONDS_FOR_A_GIGABYTE = 9.0  # to load weights of that size, or to save them and load them again
_COPIES = 3  # of the weights, in a run's memory
_TUNING_LABELS = 100  # of each class. With fewer, tuning gains little on the head that teaches it.
_WORTHWHILE_POOL, _WORTHWHILE_POOL_FOR_A_CLASS = 1000, 40  # enough for the shares, and for each class to cluster
# Only a GPU has time for the student's own predictions, which need a further view and pass.
_TUNED_ON_CPU, _TUNED_ON_GPU = {"pool_views": 1}, {"tune": "all", "batch_size": 32, "own_share": 0.5}


def choose_network(draft: Draft) -> Backbone:
    """Settles everything but the steps and the pool."""
    named = draft.chosen.get("backbone", draft.asked.run.backbone)
    _choose_method(draft)
    if named == "auto" and not draft.asked.tuning.keeps_weights:
        draft.chosen["backbone"] = "tiny" if draft.on_cpu else "wrn-28-2"
    elif named == "auto" or (draft.may_tune and any(named == each.backbone for each in FOR_FACES)):
        _choose_among(draft, named)
    draft.default(**draft.recipe)
    draft.chosen |= draft.checking(draft.settings())
    backbone = draft.load(settings := draft.settings(), not draft.is_open("size"))
    size, engine = backbone.architecture.size, backbone.trunk.engine
    if settings.run.dtype == "int8" and engine.precision != "int8":
        raise FewlabelError("dtype=int8 needs a frozen transformer: use --tune head or last:N with one.")
    draft.chosen |= {"size": size, "device": str(engine.device), "dtype": engine.precision}
    draft.default(side=max(4, min(draft.listing.natural_side, size)))
    use_class_names(draft, backbone)
    if draft.candidate and settings.tuning.head_only:
        draft.candidate.note(backbone.trunk, draft.asked.run)
    draft.closing += _handling(backbone.bytes)
    if settings.tuning.cached and not backbone.pretrained and settings.own is None:
        say(f"{settings.run.backbone} has no pretrained weights, so its frozen part stays random.")
    draft.default(**draft.settings().optimiser_defaults(backbone.architecture, draft.on_cpu))
    return backbone


def _choose_method(draft: Draft) -> None:
    """A head is solved at once, unless the user's options ask for a training in batches."""
    options, asked, lacking = draft.options, draft.asked, draft.lacking
    by_steps = replace(options, values={key: value for key, value in options.values.items() if key != "steps"})
    if draft.chosen.get("tune", "head") == "head" and (by_steps if lacking else options).allow_solving:
        draft.recipe["method"] = "transductive" if draft.listing.counts.pool else "linear"
    elif lacking and not asked.method.solved:
        raise FewlabelError(
            f"{without_labels(lacking)} Only a head that is solved at once can learn a class from its name, so "
            "leave out --method, --tune and the optimiser's settings, and name no backbone but a pretrained CLIP."
        )
    draft.may_tune &= not lacking


def _choose_among(draft: Draft, named: str) -> None:
    """The strongest backbone that does a worthwhile run in time, and for faces a tuning of it if that fits too.

    The fastest one says what kind of images these are, and how fast this machine reads them.
    """
    listing, values = draft.listing, draft.options.values
    first = next(each for each in FOR_FACES if named in ("auto", each.backbone))
    plain = {"backbone": first.backbone, "size": first.size, "tune": "head", "beside": ""}
    probe = draft.load(draft.asked.changed(**plain), True)
    faces = draft.asked.data.faces or shows_faces(probe, listing)
    if named != "auto" and not faces:
        return
    family = FOR_FACES if faces else _for_other_images(draft)
    candidates = [each.at(values.get("size") and draft.asked.run.size) for each in family]
    candidates = [each for each in candidates if named in ("auto", each.backbone)]
    unit = cache(lambda: image_seconds(probe, listing) / first.cost)

    def fitting(recipe: dict[str, Any], among: list[Candidate]) -> list[Candidate]:
        jobs = _worthwhile_jobs(draft, recipe, probe)
        return [each for each in among if _fits(draft, each, jobs, unit(), probe)]

    tuned = TUNED | (_TUNED_ON_CPU if draft.on_cpu else _TUNED_ON_GPU)
    may_tune, tunable = faces and draft.may_tune, list[Candidate]()
    if not draft.is_open("steps"):
        chosen = candidates[0 if draft.on_cpu else -1]
    elif may_tune and not draft.recipe and (tunable := fitting(tuned, candidates)):  # as the user's options ask
        chosen = strongest_to_be_had(tunable)
    else:
        chosen = strongest_to_be_had(fitting(draft.recipe, candidates) or candidates[:1])
        if may_tune and listing.counts.labelled >= _TUNING_LABELS * len(listing.classes):
            tunable = fitting(tuned, [chosen])
    if tunable:
        draft.recipe = tuned
    elif named != "auto" and not draft.recipe:
        return
    draft.chosen["backbone"], draft.candidate = chosen.backbone, chosen
    draft.default(**chosen.values, face_prompts=faces)


def _for_other_images(draft: Draft) -> Sequence[Candidate]:
    """A method that the user named is compared on DINOv2 alone, unless they ask for the class names."""
    from fewlabel.networks.text_prior import names_say_something

    run, solved = draft.asked.run, draft.recipe or draft.asked.method.solved
    if run.beside or (not solved and (run.name_prior or run.descriptions)):
        return FOR_FACES
    if not solved or run.inner_layers:
        return FOR_FACES if draft.lacking else FOR_OTHERS
    named = draft.options.values.get("name_prior", True) and names_say_something(draft.meanings())
    return FOR_NAMED if named or draft.lacking else (FOR_OTHERS[0], *FOR_NAMED[1:])


def _fits(draft: Draft, candidate: Candidate, jobs: list[Job], unit: float, probe: Backbone) -> bool:
    """What a backbone has read in earlier runs costs nothing, so a later round keeps it."""
    speeds = Speeds(unit * candidate.whole_cost, candidate.cached(draft.listing, draft.asked.run))
    seconds = price(jobs, speeds).total * candidate.spare + 2 * _handling(candidate.bytes)
    return seconds <= 0.9 * draft.seconds_left and _COPIES * candidate.bytes <= memory_of(probe.engine.device)


def _worthwhile_jobs(draft: Draft, recipe: dict[str, Any], probe: Backbone) -> list[Job]:
    """The work that is worth having before a stronger backbone is."""
    settings, listing = draft.settings(**recipe), draft.listing
    steps = settings.enough_steps(listing.counts.labelled, 0)
    pool = max(_WORTHWHILE_POOL, _WORTHWHILE_POOL_FOR_A_CLASS * len(listing.classes)) * settings.method.uses_pool()
    values = settings.optimiser_defaults(probe.architecture, draft.on_cpu) | recipe | draft.checking(settings)
    learner = Learner(draft.settings(**values, steps=steps, pool_limit=pool), probe, listing.classes)
    return draft.jobs(learner)


def _handling(size: int) -> float:
    return _SECONDS_FOR_A_GIGABYTE * size / 1e9
