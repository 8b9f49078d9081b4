"""A plan in the making."""

from collections.abc import Callable
from typing import Any

from fewlabel.data.labels.names import match_names
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.networks.backbones import describe
from fewlabel.networks.devices import find_engine
from fewlabel.recipes import paper
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.base import Job
from fewlabel.recipes.candidates import (
    Candidate,
)
from fewlabel.recipes.learner import Learner
from fewlabel.recipes.options import Options
from fewlabel.recipes.settings import Settings
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.memo import shared
from fewlabel.runtime.progress import listed, say

NEEDS_POOL = "needs unlabelled images. Name some with --unlabelled, or hide some labels with --labels-per-class."

_FILL = 0.92  # of the time that is left: speeds measured in a second are good to a few per cent
_CLOSING_SECONDS = 6.0  # saving the model, loading it again, and the report
_LEAST_TAUGHT_POOL = 500


class Draft:
    """The user's options, and the values that have been chosen beside them."""

    def __init__(self, options: Options, listing: Listing, clock: Clock, jobs: Callable[[Learner], list[Job]]) -> None:
        self.options, self.listing, self.clock, self.jobs = options, listing, clock, jobs
        self.chosen: dict[str, Any] = {"pixel_range": listing.settings.pixel_range}
        self.recipe: dict[str, Any] = {}
        """The method and tuning mode that ``auto`` would choose, if it is not the default for the user's options."""
        self.candidate: Candidate | None = None
        self.closing = _CLOSING_SECONDS
        self.asked = asked = options.before_planning(listing.counts.pool > 0)
        self.lacking = listing.classes_without_labels if asked.method.needs_labels else []
        """The classes that must be learnt from their names."""
        self.on_cpu = find_engine(asked.run.device, asked.run.dtype).device.type == "cpu"
        self.may_tune = options.allow_tuning and listing.counts.pool >= _LEAST_TAUGHT_POOL
        if "method" in options.values and asked.method.uses_pool() and not listing.counts.pool:
            raise FewlabelError(f"--method {asked.run.method} {NEEDS_POOL}")
        if asked.run.preset == "paper":
            if options.verb is None:
                say(paper.DIFFERENCES)
            protocol = {
                key: value for key, value in paper.PROTOCOL.items() if key != "steps" or self.is_open("minutes")
            }
            self.default(**protocol, size=min(max(listing.natural_side, 32), 224))
        if shares := asked.run.class_shares:
            names = match_names(shares, listing.classes)
            if sorted(names.values()) != sorted(listing.classes) or len(names) != len(shares):
                raise FewlabelError(f"class_shares needs one share for each class: {', '.join(listing.classes)}.")
            self.chosen["class_shares"] = {names[name]: share for name, share in shares.items()}
        if described := asked.run.descriptions:
            names = match_names(described, listing.classes)
            if unknown := [name for name in described if name not in names]:
                raise FewlabelError(
                    f"There is no class {listed(unknown)} to describe. There are: {listed(listing.classes)}."
                )
            self.chosen["descriptions"] = {names[name]: words for name, words in described.items()}
        if self.is_open("method") and (asked.tuning.head_only or options.allow_tuning) and listing.counts.pool:
            self.default(screen_pool=True, estimate_shares=not shares)
        self.default(mirror=listing.mirror)

    def is_open(self, key: str) -> bool:
        return key not in self.options.values and key not in self.chosen

    def default(self, **values: Any) -> None:
        """Choose those of these that are still open. What the user gave always stands."""
        self.chosen |= self._open(values)

    def settings(self, **trial: Any) -> Settings:
        """With any ``trial`` values in place of open ones."""
        return self.options.settings(self.chosen | self._open(trial), self.listing.counts.pool > 0)

    @property
    def seconds_left(self) -> float:
        return (60 * self.asked.run.minutes - self.clock.seconds - self.closing) * _FILL

    def meanings(self) -> list[str]:
        descriptions = self.chosen.get("descriptions", {})
        return [descriptions.get(name, name) for name in self.listing.classes]

    def checking(self, settings: Settings) -> dict[str, Any]:
        """A head is cheap to train again for every fold of the labels. A tuned network is trained again for one."""
        run, counts, chosen_method = settings.run, self.listing.counts, "method" not in self.options.values
        needs_estimate = not (counts.test or counts.validation)
        if run.held_folds > run.folds:
            raise FewlabelError(f"held_folds cannot be more than folds, which is {run.folds}.")
        if not self.is_open("held_folds") or not counts.labelled:
            return {}
        if settings.tuning.head_only:
            return {"held_folds": run.folds * (needs_estimate or (chosen_method and not counts.validation))}
        if needs_estimate and run.held_by == "teacher" and settings.method.taught:
            return {"held_folds": run.folds}
        return {"held_folds": int(needs_estimate)}

    def load(self, settings: Settings, sized: bool) -> Backbone:
        run = settings.run
        architecture = describe(run.backbone, run.size if sized else None, self.listing.natural_side)
        if run.beside:
            architecture = architecture.with_beside(describe(run.beside, run.beside_size, self.listing.natural_side))
        if settings.own is not None or (settings.tuning.head_only and self.is_open("inner_layers")):
            return Backbone(settings, architecture)  # it may yet be divided another way, so it is not shared
        key = run.backbone, architecture.model_dump_json(), run.tune, run.inner_layers, run.device, run.dtype
        return shared("backbone", key, lambda: Backbone(settings, architecture))

    def _open(self, values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if self.is_open(key)}
