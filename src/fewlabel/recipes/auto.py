"""The one place that chooses: the recipe, the backbone, and every setting that the user left open."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from fewlabel.algorithms.registry import own_class
from fewlabel.data.labels.names import match_names
from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.networks.backbones import describe
from fewlabel.networks.devices import find_engine, memory_of
from fewlabel.recipes import paper
from fewlabel.recipes.adapted import AdaptedToPool
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.base import Job, Predict, Recipe, Train
from fewlabel.recipes.budget import price, shrink
from fewlabel.recipes.candidates import (
    FOR_FACES,
    FOR_NAMED,
    FOR_OTHERS,
    Candidate,
    image_seconds,
    shows_faces,
    strongest_to_be_had,
)
from fewlabel.recipes.learner import FACE_INNER_LAYERS, Learner
from fewlabel.recipes.options import TUNED, Options
from fewlabel.recipes.settings import Settings
from fewlabel.recipes.solved_head import SolvedHead
from fewlabel.recipes.speeds import MeasuredSpeeds, Speeds
from fewlabel.recipes.teacher_student import TeacherStudent
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.memo import shared
from fewlabel.runtime.progress import counted, listed, say
from fewlabel.runtime.shell import command

Work = Callable[[Recipe, Listing], list[Job]]
"""Lists all that a command does with a recipe."""

NEEDS_POOL = "needs unlabelled images. Name some with --unlabelled, or hide some labels with --labels-per-class."

_FILL = 0.92  # of the time that is left: speeds measured in a second are good to a few per cent
_CLOSING_SECONDS = 6.0  # saving the model, loading it again, and the report
_SECONDS_FOR_A_GIGABYTE = 9.0  # to load weights of that size, or to save them and load them again
_COPIES = 3  # of the weights, in a run's memory
_LEAST_TAUGHT_POOL = 500
_TUNING_LABELS = 100  # of each class. With fewer, tuning gains little on the head that teaches it.
_CACHED_POOL, _CACHED_POOL_FOR_A_CLASS = 6000, 200  # behind a frozen trunk, a larger pool gains little
_WORTHWHILE_POOL, _WORTHWHILE_POOL_FOR_A_CLASS = 1000, 100  # enough for the shares, and for each class to cluster
# Only a GPU has time for the student's own predictions, which need a further view and pass.
_TUNED_ON_CPU, _TUNED_ON_GPU = {"pool_views": 1}, {"tune": "all", "batch_size": 32, "own_share": 0.5}


@dataclass(frozen=True)
class Plan:
    """Finished: nothing in it is left open."""

    recipe: Recipe
    jobs: list[Job]
    seconds: float | None = None
    """The expected time from now. None where the settings fix the work, and nothing was measured."""
    image_seconds: float | None = None
    """What the finished model will take for an image, if that was measured."""

    @property
    def settings(self) -> Settings:
        return self.recipe.learner.settings

    @property
    def pool(self) -> int:
        """How many of the pool's images are needed."""
        trained = (job.pool for job in self.jobs if isinstance(job, Train))
        predicted = (job.count for job in self.jobs if isinstance(job, Predict) and job.part == "pool")
        return max([self.settings.run.pool_limit, *trained, *predicted])


def recipe_for(learner: Learner) -> Recipe:
    settings = learner.settings
    if settings.own_recipe or settings.run.recipe != "auto":
        return own_class(settings.own_recipe or settings.run.recipe, Recipe)(learner)
    if settings.method.solved:
        return SolvedHead(learner)
    return (TeacherStudent if settings.method.taught else AdaptedToPool)(learner)


def make_plan(options: Options, listing: Listing, clock: Clock, work: Work) -> Plan:
    """With ``steps`` given, nothing depends on a measurement, so the same command always trains the same model."""
    draft, counts = _Draft(options, listing, clock, work), listing.counts
    backbone = draft.choose_network()
    settings, timed = draft.settings(), draft.is_open("steps")
    draft.default(steps=settings.enough_steps(counts.labelled, counts.pool))
    solved = settings.method.solved and settings.method.uses_pool()
    pool = counts.pool if solved else min(counts.pool, draft.settings().run.steps * settings.pool_batch)
    if solved or (timed and settings.tuning.cached and (settings.tuning.head_only or settings.method.taught)):
        pool = min(pool, max(_CACHED_POOL, _CACHED_POOL_FOR_A_CLASS * len(listing.classes)))
    draft.default(pool_limit=pool)

    def plan(settings: Settings) -> Plan:
        recipe = recipe_for(Learner(settings, backbone, listing.classes))
        return Plan(recipe, work(recipe, listing))

    if not timed:
        return plan(draft.settings())
    speeds = MeasuredSpeeds(listing, settings.run.side, min(0.4 * settings.run.minutes, 3.0))

    def seconds(settings: Settings) -> float:
        return price(plan(settings).jobs, speeds).total

    seconds(wanted := draft.settings())  # the measuring is done before the time that is left is read
    fitted = plan(shrink(wanted, "pool_limit" in options.values, seconds, draft.seconds_left))
    expected = seconds(fitted.settings) + draft.closing
    return Plan(fitted.recipe, fitted.jobs, expected, speeds.predicting(fitted.recipe.learner))


class _Draft:
    """A plan in the making: the user's options, and the values that have been chosen beside them."""

    def __init__(self, options: Options, listing: Listing, clock: Clock, work: Work) -> None:
        self._options, self._listing, self._clock, self._work = options, listing, clock, work
        self._chosen: dict[str, Any] = {"pixel_range": listing.settings.pixel_range}
        self._recipe: dict[str, Any] = {}
        """The method and tuning mode that ``auto`` would choose, if it is not the default for the user's options."""
        self._candidate: Candidate | None = None
        self.closing = _CLOSING_SECONDS
        self._asked = asked = options.before_planning(listing.counts.pool > 0)
        self._lacking = listing.classes_without_labels if asked.method.needs_labels else []
        """The classes that must be learnt from their names."""
        self._on_cpu = find_engine(asked.run.device, asked.run.dtype).device.type == "cpu"
        self._may_tune = options.allow_tuning and listing.counts.pool >= _LEAST_TAUGHT_POOL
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
            self._chosen["class_shares"] = {names[name]: share for name, share in shares.items()}
        if described := asked.run.descriptions:
            names = match_names(described, listing.classes)
            if unknown := [name for name in described if name not in names]:
                raise FewlabelError(
                    f"There is no class {listed(unknown)} to describe. There are: {listed(listing.classes)}."
                )
            self._chosen["descriptions"] = {names[name]: words for name, words in described.items()}
        if self.is_open("method") and (asked.tuning.head_only or options.allow_tuning) and listing.counts.pool:
            self.default(screen_pool=True, estimate_shares=not shares)
        self.default(mirror=listing.mirror)

    def is_open(self, key: str) -> bool:
        return key not in self._options.values and key not in self._chosen

    def default(self, **values: Any) -> None:
        """Choose those of these that are still open. What the user gave always stands."""
        self._chosen |= self._open(values)

    def settings(self, **trial: Any) -> Settings:
        """With any ``trial`` values in place of open ones."""
        return self._options.settings(self._chosen | self._open(trial), self._listing.counts.pool > 0)

    @property
    def seconds_left(self) -> float:
        return (60 * self._asked.run.minutes - self._clock.seconds - self.closing) * _FILL

    def choose_network(self) -> Backbone:
        """Settles everything but the steps and the pool."""
        named = self._chosen.get("backbone", self._asked.run.backbone)
        self._choose_method()
        if named == "auto" and not self._asked.tuning.keeps_weights:
            self._chosen["backbone"] = "tiny" if self._on_cpu else "wrn-28-2"
        elif named == "auto" or (self._may_tune and any(named == each.backbone for each in FOR_FACES)):
            self._choose_among(named)
        self.default(**self._recipe)
        self._chosen |= self._checking(self.settings())
        backbone = self._load(settings := self.settings(), not self.is_open("size"))
        size, engine = backbone.architecture.size, backbone.trunk.engine
        if settings.run.dtype == "int8" and engine.precision != "int8":
            raise FewlabelError("dtype=int8 needs a frozen transformer: use --tune head or last:N with one.")
        self._chosen |= {"size": size, "device": str(engine.device), "dtype": engine.precision}
        self.default(side=max(4, min(self._listing.natural_side, size)))
        self._use_class_names(backbone)
        if self._candidate and settings.tuning.head_only:
            self._candidate.note(backbone.trunk, self._asked.run)
        self.closing += _handling(backbone.bytes)
        if settings.tuning.cached and not backbone.pretrained and settings.own is None:
            say(f"{settings.run.backbone} has no pretrained weights, so its frozen part stays random.")
        self.default(**self.settings().optimiser_defaults(backbone.architecture, self._on_cpu))
        return backbone

    def _choose_method(self) -> None:
        """A head is solved at once, unless the user's options ask for a training in batches."""
        options, asked, lacking = self._options, self._asked, self._lacking
        by_steps = replace(options, values={key: value for key, value in options.values.items() if key != "steps"})
        if self._chosen.get("tune", "head") == "head" and (by_steps if lacking else options).allow_solving:
            self._recipe["method"] = "transductive" if self._listing.counts.pool else "linear"
        elif lacking and not asked.method.solved:
            raise FewlabelError(
                f"{_without_labels(lacking)} Only a head that is solved at once can learn a class from its name, so "
                "leave out --method, --tune and the optimiser's settings, and name no backbone but a pretrained CLIP."
            )
        self._may_tune &= not lacking

    def _choose_among(self, named: str) -> None:
        """The strongest backbone that does a worthwhile run in time, and for faces a tuning of it if that fits too.

        The fastest one says what kind of images these are, and how fast this machine reads them.
        """
        listing, values = self._listing, self._options.values
        first = next(each for each in FOR_FACES if named in ("auto", each.backbone))
        plain = {"backbone": first.backbone, "size": first.size, "tune": "head", "beside": ""}
        probe = self._load(self._asked.changed(**plain), True)
        faces = self._asked.data.faces or shows_faces(probe, listing)
        if named != "auto" and not faces:
            return
        family = FOR_FACES if faces else self._for_other_images()
        candidates = [each.at(values.get("size") and self._asked.run.size) for each in family]
        candidates = [each for each in candidates if named in ("auto", each.backbone)]
        unit = cache(lambda: image_seconds(probe, listing) / first.cost)

        def fitting(recipe: dict[str, Any], among: list[Candidate]) -> list[Candidate]:
            jobs = self._worthwhile_jobs(recipe, probe)
            return [each for each in among if self._fits(each, jobs, unit(), probe)]

        tuned = TUNED | (_TUNED_ON_CPU if self._on_cpu else _TUNED_ON_GPU)
        may_tune, tunable = faces and self._may_tune, list[Candidate]()
        if not self.is_open("steps"):
            chosen = candidates[0 if self._on_cpu else -1]
        elif may_tune and not self._recipe and (tunable := fitting(tuned, candidates)):  # as the user's options ask
            chosen = strongest_to_be_had(tunable)
        else:
            chosen = strongest_to_be_had(fitting(self._recipe, candidates) or candidates[:1])
            if may_tune and listing.counts.labelled >= _TUNING_LABELS * len(listing.classes):
                tunable = fitting(tuned, [chosen])
        if tunable:
            self._recipe = tuned
        elif named != "auto" and not self._recipe:
            return
        self._chosen["backbone"], self._candidate = chosen.backbone, chosen
        self.default(**chosen.values, face_prompts=faces)

    def _for_other_images(self) -> Sequence[Candidate]:
        """A method that the user named is compared on DINOv2 alone, unless they ask for the class names."""
        from fewlabel.networks.text_prior import names_say_something

        run, solved = self._asked.run, self._recipe or self._asked.method.solved
        if run.beside or (not solved and (run.name_prior or run.descriptions)):
            return FOR_FACES
        if not solved or run.inner_layers:
            return FOR_FACES if self._lacking else FOR_OTHERS
        named = self._options.values.get("name_prior", True) and names_say_something(self._meanings())
        return FOR_NAMED if named or self._lacking else (FOR_OTHERS[0], *FOR_NAMED[1:])

    def _fits(self, candidate: Candidate, jobs: list[Job], unit: float, probe: Backbone) -> bool:
        """What a backbone has read in earlier runs costs nothing, so a later round keeps it."""
        speeds = Speeds(unit * candidate.whole_cost, candidate.cached(self._listing, self._asked.run))
        seconds = price(jobs, speeds).total * candidate.spare + 2 * _handling(candidate.bytes)
        return seconds <= 0.9 * self.seconds_left and _COPIES * candidate.bytes <= memory_of(probe.engine.device)

    def _meanings(self) -> list[str]:
        descriptions = self._chosen.get("descriptions", {})
        return [descriptions.get(name, name) for name in self._listing.classes]

    def _worthwhile_jobs(self, recipe: dict[str, Any], probe: Backbone) -> list[Job]:
        """The work that is worth having before a stronger backbone is."""
        settings, listing = self.settings(**recipe), self._listing
        steps = settings.enough_steps(listing.counts.labelled, 0)
        pool = max(_WORTHWHILE_POOL, _WORTHWHILE_POOL_FOR_A_CLASS * len(listing.classes)) * settings.method.uses_pool()
        values = settings.optimiser_defaults(probe.architecture, self._on_cpu) | recipe | self._checking(settings)
        learner = Learner(self.settings(**values, steps=steps, pool_limit=pool), probe, listing.classes)
        return self._work(recipe_for(learner), listing)

    def _checking(self, settings: Settings) -> dict[str, Any]:
        """A head is cheap to train again for every fold of the labels. A tuned network is trained again for one."""
        run, counts, chosen_method = settings.run, self._listing.counts, "method" not in self._options.values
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

    def _use_class_names(self, backbone: Backbone) -> None:
        from fewlabel.networks.text_prior import names_say_something

        run, lacking = self.settings().run, self._lacking
        if backbone.zero_shot is None:
            if lacking:
                raise FewlabelError(f"{_without_labels(lacking)} Only a pretrained CLIP backbone can read a name.")
            if run.name_prior or run.descriptions:
                raise FewlabelError(
                    f"{'name_prior' if run.name_prior else 'descriptions'} needs a pretrained CLIP backbone."
                )
            return
        if self.is_open("face_prompts"):
            self._chosen["face_prompts"] = shows_faces(backbone, self._listing)
        self.default(name_prior=names_say_something(self._meanings()))
        settings = self.settings()
        if (lacking or run.descriptions) and not settings.run.name_prior:
            cause = f"{_without_labels(lacking)} " if lacking else ""
            if "name_prior" in self._options.values:
                raise FewlabelError(f"{cause}This run needs the class names, so leave out name_prior=false.")
            example = command("--set", f'descriptions={{"{self._listing.classes[0]}"="a red apple"}}')
            raise FewlabelError(
                f"{cause}Some class names do not say what the class shows. Describe each such class, as in {example}."
            )
        alone = not settings.run.beside
        if settings.run.face_prompts and settings.tuning.head_only and alone and self.is_open("inner_layers"):
            self._chosen["inner_layers"] = FACE_INNER_LAYERS
            backbone.divide(settings.tuning, FACE_INNER_LAYERS)

    def _load(self, settings: Settings, sized: bool) -> Backbone:
        run = settings.run
        architecture = describe(run.backbone, run.size if sized else None, self._listing.natural_side)
        if run.beside:
            architecture = architecture.with_beside(describe(run.beside, run.beside_size, self._listing.natural_side))
        if settings.own is not None or (settings.tuning.head_only and self.is_open("inner_layers")):
            return Backbone(settings, architecture)  # it may yet be divided another way, so it is not shared
        key = run.backbone, architecture.model_dump_json(), run.tune, run.inner_layers, run.device, run.dtype
        return shared("backbone", key, lambda: Backbone(settings, architecture))

    def _open(self, values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if self.is_open(key)}


def _without_labels(classes: list[str]) -> str:
    return f"{counted(len(classes), '{n} class{ has|es have} no labelled image')}: {listed(classes)}."


def _handling(size: int) -> float:
    return _SECONDS_FOR_A_GIGABYTE * size / 1e9
