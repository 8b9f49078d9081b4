"""Make the foreign images for a mixed pool of faces: 5,000 from CIFAR-100, grey, at 48 px, with no people.

python benchmarks/growing_foreign.py cifar100/train foreign
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

PEOPLE = {"baby", "boy", "girl", "man", "woman"}

if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    files = [file for file in sorted(source.glob("*/*.png")) if file.parent.name not in PEOPLE]
    target.mkdir(parents=True)
    for number in np.random.default_rng(0).permutation(len(files))[:5000]:
        with Image.open(files[number]) as image:
            image.convert("L").resize((48, 48), Image.Resampling.BICUBIC).save(target / f"foreign-{number}.png")
