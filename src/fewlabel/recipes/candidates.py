"""The backbones that ``auto`` chooses among. No label is read, so estimates from the labels stay honest."""

from typing import NamedTuple

from fewlabel.data.listing import Listing
from fewlabel.networks.trunk import as_batch
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.speeds import sample_batch, seconds_for

_LOOKED_AT = 32


class Candidate(NamedTuple):
    backbone: str
    size: int
    cost: float
    """Time for an image, relative to the first candidate for faces."""
    spare: float = 1.0
    """It gains so little that it is only worth having with this many times the least time."""

    def at(self, size: int | None) -> "Candidate":
        return self._replace(size=size, cost=self.cost * (size / self.size) ** 2) if size else self


#: Weakest first. Of the models not trained on expressions, CLIP's tell them apart best; DINOv2's suit other images.
FOR_FACES = (
    Candidate("vit_base_patch32_clip_224.openai", 128, 1.0),
    Candidate("vit_base_patch32_clip_224.openai", 160, 1.55),
    Candidate("vit_base_patch16_clip_224.openai", 160, 5.8),
    Candidate("vit_base_patch16_clip_224.openai", 192, 8.4, spare=2.0),
)
FOR_OTHERS = (
    Candidate("vit_small_patch14_dinov2.lvd142m", 112, 1.3),
    Candidate("vit_small_patch14_dinov2.lvd142m", 168, 2.9),
    Candidate("vit_small_patch14_dinov2.lvd142m", 224, 5.4),
    Candidate("vit_base_patch14_dinov2.lvd142m", 224, 17.0),
)


def shows_faces(backbone: Backbone, listing: Listing) -> bool:
    """Whether a backbone with a text tower takes most of a few training images for faces."""
    if backbone.zero_shot is None:
        return False
    pixels = listing.sample(_LOOKED_AT, min(listing.natural_side, backbone.architecture.size))
    features = backbone.pooled(backbone.trunk(as_batch(pixels, backbone.engine.device)))
    return backbone.zero_shot.share_of_faces(features) > 0.5


def image_seconds(backbone: Backbone, listing: Listing) -> float:
    """For one image through the whole backbone."""
    batch = sample_batch(backbone, listing, min(listing.natural_side, backbone.architecture.size))
    return seconds_for(lambda: backbone.pooled(backbone.trunk(batch)), backbone.engine, 0.7) / len(batch)
