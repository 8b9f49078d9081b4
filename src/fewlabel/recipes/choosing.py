"""Choosing the backbone for the images and the time. No label is read, so estimates from the labels stay honest."""

from typing import NamedTuple

from fewlabel.data.listing import Listing
from fewlabel.networks.backbones import describe
from fewlabel.networks.devices import find_engine
from fewlabel.networks.trunk import as_batch
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.costs import backbone_seconds, sample_batch
from fewlabel.recipes.settings import Settings
from fewlabel.sharing import shared

_LOOKED_AT = 32


class Rung(NamedTuple):
    backbone: str
    size: int
    cost: float
    """Time for an image, relative to the first rung for faces."""


#: Weakest first. Of the models not trained on expressions, CLIP's tell them apart best; DINOv2's suit other images.
FOR_FACES = (
    Rung("vit_base_patch32_clip_224.openai", 128, 1.0),
    Rung("vit_base_patch32_clip_224.openai", 160, 1.6),
    Rung("vit_base_patch32_clip_224.openai", 224, 3.0),
    Rung("vit_base_patch16_clip_224.openai", 224, 11.5),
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


def choose_backbone(settings: Settings, listing: Listing, images: float, seconds: float | None) -> Settings:
    """The strongest backbone that reads this many images in this time.

    Without a time, the choice does not depend on any measurement, so that it is the same in every run.
    """
    on_cpu = find_engine(settings.run.device).device.type == "cpu"
    if settings.run.tune == "scratch":
        return settings.changed(backbone="tiny" if on_cpu else "wrn-28-2")
    first = FOR_FACES[0]
    scout = load_backbone(settings.changed(backbone=first.backbone, size=first.size, tune="head"), listing)
    faces = settings.data.faces or shows_faces(scout, listing)
    ladder = FOR_FACES if faces else FOR_OTHERS
    if seconds is None:
        chosen = ladder[0 if on_cpu else -1]
    else:
        unit = backbone_seconds(scout, sample_batch(scout, listing, min(listing.natural_side, first.size)), 0.7)
        size = settings.run.size if settings.given("size") else None
        fitting = [
            rung for rung in ladder if images * unit * rung.cost * ((size or rung.size) / rung.size) ** 2 <= seconds
        ]
        chosen = fitting[-1] if fitting else ladder[0]
    settings = settings.changed(backbone=chosen.backbone).with_defaults(size=chosen.size)
    return settings.with_defaults(face_prompts=faces)
