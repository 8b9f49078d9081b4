"""Choosing the backbone for the images and the time. No label is read, so estimates from the labels stay honest."""

from functools import cached_property
from typing import NamedTuple

from fewlabel.algorithms.noisy_student import NoisyStudent
from fewlabel.data.listing import Counts, Listing
from fewlabel.networks.backbones import describe
from fewlabel.networks.devices import Engine, find_engine
from fewlabel.networks.trunk import as_batch
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.costs import backbone_seconds, sample_batch
from fewlabel.recipes.defaults import TUNED_ON_CPU, TUNED_ON_GPU
from fewlabel.recipes.settings import Settings
from fewlabel.runtime.memo import shared

_LOOKED_AT = 32
_LEAST_TAUGHT_POOL = 500


class Rung(NamedTuple):
    backbone: str
    size: int
    cost: float
    """Time for an image, relative to the first rung for faces."""
    spare: float = 1.0
    """It gains so little that it is only worth having with this many times the least time."""


#: Weakest first. Of the models not trained on expressions, CLIP's tell them apart best; DINOv2's suit other images.
FOR_FACES = (
    Rung("vit_base_patch32_clip_224.openai", 128, 1.0),
    Rung("vit_base_patch32_clip_224.openai", 160, 1.55),
    Rung("vit_base_patch16_clip_224.openai", 160, 5.8),
    Rung("vit_base_patch16_clip_224.openai", 192, 8.4, spare=2.0),
)
FOR_OTHERS = (
    Rung("vit_small_patch14_dinov2.lvd142m", 112, 1.3),
    Rung("vit_small_patch14_dinov2.lvd142m", 168, 2.9),
    Rung("vit_small_patch14_dinov2.lvd142m", 224, 5.4),
    Rung("vit_base_patch14_dinov2.lvd142m", 224, 17.0),
)


def load_backbone(settings: Settings, listing: Listing) -> Backbone:
    run = settings.run
    architecture = describe(run.backbone, run.size if settings.given("size") else None, listing.natural_side)
    if settings.own is not None or (run.tune == "head" and not settings.given("inner_layers")):
        return Backbone(settings, architecture)  # the plan may yet divide it another way, so it is not shared
    key = run.backbone, architecture.model_dump_json(), run.tune, run.inner_layers, run.device, run.dtype
    return shared("backbone", key, lambda: Backbone(settings, architecture))


def shows_faces(backbone: Backbone, listing: Listing) -> bool:
    """Whether a CLIP backbone takes most of a few training images for faces."""
    if backbone.zero_shot is None:
        return False
    pixels = listing.sample(_LOOKED_AT, min(listing.natural_side, backbone.architecture.size))
    features = backbone.pooled(backbone.trunk(as_batch(pixels, backbone.engine.device)))
    return backbone.zero_shot.share_of_faces(features) > 0.5


class Scout:
    """The fastest backbone, which says what kind of images these are and how fast this machine reads them."""

    def __init__(self, settings: Settings, listing: Listing) -> None:
        first = FOR_FACES[0]
        self._settings, self._listing = settings, listing
        self._backbone = load_backbone(settings.changed(backbone=first.backbone, size=first.size, tune="head"), listing)
        self.faces = bool(settings.data.faces) or shows_faces(self._backbone, listing)
        self.ladder = FOR_FACES if self.faces else FOR_OTHERS

    @cached_property
    def _unit(self) -> float:
        side = min(self._listing.natural_side, self._backbone.architecture.size)
        return backbone_seconds(self._backbone, sample_batch(self._backbone, self._listing, side), 0.7)

    def strongest(self, images: float, seconds: float) -> Rung | None:
        """Of the backbones that read this many images in this time."""
        size = self._settings.run.size if self._settings.given("size") else None
        fitting = [
            rung
            for rung in self.ladder
            if images * self._unit * rung.cost * rung.spare * ((size or rung.size) / rung.size) ** 2 <= seconds
        ]
        return fitting[-1] if fitting else None


def choose_backbone(
    settings: Settings, listing: Listing, images: float, seconds: float | None, may_tune: bool = False, judged: int = 0
) -> Settings:
    """The strongest backbone that reads this many images in this time, and for faces a tuning of it if one fits.

    ``judged`` further images pass through it in any case. Without a time, the choice depends on no measurement,
    so that it is the same in every run.
    """
    engine = find_engine(settings.run.device, settings.run.dtype)
    on_cpu = engine.device.type == "cpu"
    if settings.run.tune == "scratch":
        return settings.changed(backbone="tiny" if on_cpu else "wrn-28-2")
    scout = Scout(settings, listing)
    if seconds is None:
        chosen = scout.ladder[0 if on_cpu else -1]
    elif (
        may_tune
        and scout.faces
        and listing.counts.pool >= _LEAST_TAUGHT_POOL
        and (rung := scout.strongest(_tuning_images(listing.counts, engine) + judged, seconds))
    ):
        chosen, settings = rung, _tuned(settings, on_cpu)
    else:
        chosen = scout.strongest(images, seconds) or scout.ladder[0]
    settings = settings.changed(backbone=chosen.backbone).with_defaults(size=chosen.size)
    return settings.with_defaults(face_prompts=scout.faces)


def _tuned(settings: Settings, on_cpu: bool) -> Settings:
    """Only a GPU has time for the student's own predictions, which need a further view and pass."""
    settings = settings.with_method(NoisyStudent, own_share=0.0 if on_cpu else 0.5)
    return settings.changed(method="noisy-student", **TUNED_ON_CPU if on_cpu else TUNED_ON_GPU)


def _tuning_images(counts: Counts, engine: Engine) -> float:
    """The least tuning that is worth having, in passes of one image through the whole frozen backbone."""
    tail = 0.28 if engine.device.type == "cpu" else 1.0
    trunk, pool = 1 - tail, min(counts.pool, 2000)
    scoring = (counts.test + counts.validation) * (trunk + 2 * tail)
    reading = counts.labelled * (1 + 2 * trunk) + pool * (1 + trunk)
    trained = 60 * 64  # the student's images and the baseline's, each about three passes, and never in int8
    return scoring + reading + trained * tail * (5 if engine.precision == "int8" else 3.5)
