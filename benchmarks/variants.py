"""Made-up video frames and augmented copies of real pictures, for ``estimate_coverage.py``."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

LARGEST = 200  # px


def view(picture: Image.Image, share: float, shift: np.ndarray, degrees: float = 0.0) -> Image.Image:
    """A turned picture's ``share`` of each side. ``shift`` places it, from (0, 0) to (1, 1)."""
    size = np.array(picture.size)
    corner = shift * (1 - share) * size
    turned = picture.rotate(degrees, Image.Resampling.BICUBIC)
    return turned.resize(picture.size, Image.Resampling.BICUBIC, (*corner, *(corner + share * size)))


def frames(picture: Image.Image, rng: np.random.Generator) -> list[Image.Image]:
    """Five frames of a hand-held camera, which moves by up to a fifth of the frame."""
    views = [view(picture, rng.uniform(0.8, 0.85), rng.random(2), rng.uniform(-2, 2)) for _ in range(5)]
    return [ImageEnhance.Brightness(frame).enhance(rng.uniform(0.92, 1.08)) for frame in views]


def copies(picture: Image.Image, rng: np.random.Generator) -> list[Image.Image]:
    """The picture itself, mirrored, turned by 5 to 15 degrees with black corners, and cropped to 75 to 90%."""
    turned = view(picture, 1.0, np.zeros(2), rng.uniform(5, 15) * rng.choice([-1, 1]))
    return [picture, ImageOps.mirror(picture), turned, view(picture, rng.uniform(0.75, 0.9), rng.random(2))]


def write_variants(source: Path, classes: list[str], chosen: slice, kind: str, out: Path, one: bool = False) -> None:
    """Class folders of the variants of each class's ``chosen`` pictures, as ``<picture>_<variant>.jpg``.

    With ``one``, each picture gives only one of its variants, in turn.
    """
    for label in classes:
        (out / label).mkdir(parents=True, exist_ok=True)
        for number, file in list(enumerate(sorted((source / label).iterdir())))[chosen]:
            picture = Image.open(file).convert("RGB")
            picture.thumbnail((LARGEST, LARGEST))
            if picture.width < 48:
                picture = picture.resize((100, 100), Image.Resampling.BICUBIC)
            rng = np.random.default_rng([classes.index(label), number])
            made = {"frames": frames, "copies": copies}[kind](picture, rng)
            for place in [number % len(made)] if one else range(len(made)):
                made[place].save(out / label / f"{number}_{place}.jpg", quality=90)
