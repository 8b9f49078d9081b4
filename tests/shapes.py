"""Small images of three classes that a tiny network learns in a second."""

import numpy as np
from PIL import Image

CLASSES = ["bars", "blocks", "stripes"]
QUICK = {"backbone": "tiny", "steps": 12, "batch_size": 6, "dtype": "float32"}


def shapes(count, seed=0, side=16):
    """``count`` noisy images of each class, and their class names."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:side, :side]
    patterns = [columns // 2 % 2, (rows // 4 + columns // 4) % 2, rows // 2 % 2]
    labels = np.tile(np.arange(3), count)
    images = [np.roll(patterns[label], rng.integers(8, size=2), (0, 1))[..., None] * 90 for label in labels]
    noise = rng.integers(0, 160, (len(labels), side, side, 3))
    return (np.array(images) + noise).astype(np.uint8), [CLASSES[label] for label in labels]


def write_shapes(folder, count, seed=0, loose=False):
    for number, (image, name) in enumerate(zip(*shapes(count, seed), strict=True)):
        path = folder / ("" if loose else name) / f"{seed}-{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return folder
