"""The backbones that ``auto`` chooses among. No label is read, so estimates from the labels stay honest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest

from fewlabel.data.listing import Listing
from fewlabel.errors import FewlabelError
from fewlabel.networks.backbones import find_family, pretrained_weights
from fewlabel.networks.feature_cache import cached_hashes
from fewlabel.networks.trunk import Trunk, as_batch
from fewlabel.recipes.backbone import Backbone
from fewlabel.recipes.jobs import Part
from fewlabel.recipes.settings import RunSettings
from fewlabel.recipes.speeds import hashes_by_part, sample_batch, seconds_for
from fewlabel.runtime.array_cache import recalled, remember
from fewlabel.runtime.progress import say

_LOOKED_AT = 32

CLIP_B32, CLIP_B16 = "vit_base_patch32_clip_224.openai", "vit_base_patch16_clip_224.openai"
CLIP_L14 = "vit_large_patch14_clip_224.openai"
DINO_S, DINO_B = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"


class _Megabytes(NamedTuple):
    download: int
    kept: int
    """Of the image tower, in float32."""


_WEIGHTS = {
    CLIP_B32: _Megabytes(605, 350),
    CLIP_B16: _Megabytes(599, 343),
    CLIP_L14: _Megabytes(1711, 1213),
    DINO_S: _Megabytes(88, 87),
    DINO_B: _Megabytes(346, 343),
}


class Candidate(NamedTuple):
    backbone: str
    size: int
    cost: float
    """Time for an image, relative to the first candidate for faces."""
    spare: float = 1.0
    """It gains so little that it is only worth having with this many times the least time."""
    beside: "Candidate | None" = None

    @property
    def parts(self) -> list["Candidate"]:
        return [self, self.beside] if self.beside else [self]

    @property
    def whole_cost(self) -> float:
        return sum(part.cost for part in self.parts)

    @property
    def bytes(self) -> int:
        return 10**6 * sum(_WEIGHTS[part.backbone].kept for part in self.parts)

    @property
    def download(self) -> int:
        """The megabytes that are not on this machine yet."""
        families = {part.backbone: find_family(part.backbone) for part in self.parts}
        return sum(_WEIGHTS[name].download for name, family in families.items() if family and not family.is_here)

    @property
    def values(self) -> dict[str, Any]:
        """As settings."""
        second = {"beside": self.beside.backbone, "beside_size": self.beside.size} if self.beside else {}
        return {"backbone": self.backbone, "size": self.size} | second

    def at(self, size: int | None) -> "Candidate":
        """With all its parts at the size that the user gave, if any."""
        if not size:
            return self
        return self._replace(
            size=size, cost=self.cost * (size / self.size) ** 2, beside=self.beside and self.beside.at(size)
        )

    def note(self, trunk: Trunk, asked: RunSettings) -> None:
        """Keep the trunk's name in the cache, so that a later plan finds its outputs without loading it."""
        remember(self._note_name(asked), np.array(trunk.fingerprint))

    def cached(self, listing: Listing, asked: RunSettings) -> dict[Part, np.ndarray]:
        """Which images of each part it has read, wholly frozen, in earlier runs."""
        if (fingerprint := recalled(self._note_name(asked))) is None:
            return {}
        known, side = cached_hashes(str(fingerprint)), min(listing.natural_side, self.size)
        return {part: np.isin(hashes, known) for part, hashes in hashes_by_part(listing, max(4, side)).items()}

    def _note_name(self, asked: RunSettings) -> str:
        return f"trunk-{xxh3_64_hexdigest(repr((self.values, asked.inner_layers, asked.device, asked.dtype)).encode())}"


#: Weakest first. Of the models not trained on expressions, CLIP's tell them apart best; DINOv2's suit other images.
#: At its own 224 px, which leaves a face no margin on the position grid, L/14 is two points worse than at 196.
FOR_FACES = (
    Candidate(CLIP_B32, 128, 1.0),
    Candidate(CLIP_B32, 160, 1.55),
    Candidate(CLIP_B16, 160, 5.8),
    Candidate(CLIP_L14, 112, 12.5),
    Candidate(CLIP_L14, 140, 19.5),
    Candidate(CLIP_L14, 168, 28.5),
    Candidate(CLIP_L14, 196, 40.0),
)
FOR_OTHERS = (
    Candidate(DINO_S, 112, 1.3),
    Candidate(DINO_S, 168, 2.9),
    Candidate(DINO_S, 224, 5.4),
    Candidate(DINO_B, 168, 8.5),
    Candidate(DINO_B, 224, 16.0),
)
#: For other images whose class names say something: CLIP reads the names, and DINOv2's features cluster by class.
FOR_NAMED = (
    Candidate(CLIP_B32, 160, 1.55),
    Candidate(CLIP_B32, 224, 2.9, beside=FOR_OTHERS[0]),
    Candidate(CLIP_B32, 224, 2.9, beside=FOR_OTHERS[1]),
    Candidate(CLIP_B32, 224, 2.9, beside=FOR_OTHERS[3]),
    Candidate(CLIP_B32, 224, 2.9, beside=FOR_OTHERS[4]),
    Candidate(CLIP_B16, 224, 11.5, beside=FOR_OTHERS[4]),
    Candidate(CLIP_L14, 224, 53.0, spare=3.0, beside=FOR_OTHERS[4]),
)


def strongest_to_be_had(candidates: Sequence[Candidate]) -> Candidate:
    """The last one. Where that cannot be downloaded, the last that needs no download."""
    wanted = candidates[-1]
    if not (megabytes := wanted.download):
        return wanted
    say(f"The plan takes {' and '.join(part.backbone for part in wanted.parts)}: {megabytes:,} MB to download.")
    try:
        for part in wanted.parts:
            pretrained_weights(part.backbone)
    except FewlabelError as error:
        if not (here := [each for each in candidates if not each.download]):
            raise
        say(f"{str(error).partition('. ')[0]}, so the plan takes a weaker one that is on this machine.")
        return here[-1]
    return wanted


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
