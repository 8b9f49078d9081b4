"""Whether the estimate's interval holds the true accuracy when the labelled images are variants of few pictures.

    python benchmarks/estimate_coverage.py DATA WORK [--draws 10] [--pool] [--only clothing-frames] [KEY=VALUE ...]

DATA holds ``cifar100``, ``clothing`` and ``fer2013``. A draw labels every variant of 10 pictures a class, out of 40.
The truth is the model's accuracy on one variant each of other pictures. ``--pool`` adds the other 30 as a pool.
``subject=picture`` gives the true groups, to compare with.
"""

import argparse
import io
import json
import tempfile
from pathlib import Path

import numpy as np
from variants import write_variants

import fewlabel
from fewlabel.runtime.memo import sharing
from fewlabel.runtime.progress import diverted

DINO = {"backbone": "vit_small_patch14_dinov2.lvd142m", "size": 112}
CLIP = {"backbone": "vit_base_patch32_clip_224.openai", "size": 128}
TREES = ["maple_tree", "oak_tree", "pine_tree", "willow_tree"]
#: The folder, the classes (or all), the pictures a class for the truth, and the backbone.
COLLECTIONS = {
    "trees": ("cifar100/train", TREES, 250, DINO),
    "clothing": ("clothing/train", None, 70, DINO),
    "fer2013": ("fer2013/train", None, 150, CLIP),
}
PICTURES, LABELLED = 40, 10


def one_draw(folder: Path, seed: int, with_pool: bool, settings: dict) -> dict:
    rng, labels, pool = np.random.default_rng(seed), ["path,label,picture"], ["path"]
    for images in sorted((folder / "drawn").iterdir()):
        chosen = rng.permutation(PICTURES)[:LABELLED]
        for file in sorted(images.iterdir()):
            if (number := int(file.stem.partition("_")[0])) in chosen:
                labels.append(f"{file},{images.name},{images.name}-{number}")
            else:
                pool.append(str(file))
    with tempfile.TemporaryDirectory() as work, diverted(io.StringIO()):
        for name, lines in ("labels.csv", labels), ("pool.csv", pool):
            Path(work, name).write_text("\n".join(lines))
        return fewlabel.train(
            Path(work, "labels.csv"),
            unlabelled=Path(work, "pool.csv") if with_pool else None,
            test=folder / "truth",
            out=Path(work, "run"),
            **{"seed": seed, "steps": 200, "held_folds": 5, "scores_only": True, "baseline": False} | settings,
        )


def describe(results: list[dict]) -> dict:
    low, high = np.array([result["estimate"]["interval"] for result in results]).T
    truth = np.array([result["test"]["accuracy"] for result in results])
    return {
        "held": f"{((low <= truth) & (truth <= high)).sum()} of {len(results)}",
        "estimate": round(np.mean([result["estimate"]["accuracy"] for result in results]), 3),
        "truth": round(truth.mean(), 3),
        "width": round(np.mean(high - low), 3),
        "missed": [
            [round(value, 3) for value in row]
            for row in zip(low, high, truth, strict=True)
            if not row[0] <= row[2] <= row[1]
        ],
        "pool_used": int(sum(result["counts"]["unlabelled_used"] > 0 for result in results)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--pool", action="store_true")
    parser.add_argument("--only", default="")
    given = parser.parse_intermixed_args()
    for name, (path, classes, others, backbone) in COLLECTIONS.items():
        source, settings = given.data / path, backbone | dict(pair.split("=") for pair in given.settings)
        classes = classes or sorted(folder.name for folder in source.iterdir())
        for kind in "frames", "copies":
            if given.only not in (folder := given.work.resolve() / f"{name}-{kind}").name:
                continue
            if not folder.exists():
                write_variants(source, classes, slice(PICTURES), kind, folder / "drawn")
                write_variants(source, classes, slice(PICTURES, PICTURES + others), kind, folder / "truth", one=True)
            with sharing({}):
                results = [one_draw(folder, seed, given.pool, settings) for seed in range(given.draws)]
            print(folder.name, json.dumps(describe(results)), flush=True)


if __name__ == "__main__":
    main()
