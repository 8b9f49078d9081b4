"""The share of each folder's images that a model flags as unlike its training images.

    python benchmarks/unfamiliar.py MODEL fer2013/test clothing/test cifar100/test --apart baby boy girl man woman

Each folder gives a seeded sample. The classes that are named with --apart get a line of their own.
"""

import argparse
from pathlib import Path

import numpy as np

import fewlabel


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--apart", nargs="*", default=[], help="class folders that look like the training images")
    parser.add_argument("--counts", type=int, nargs="+", default=[4000], help="the most for each folder in turn")
    options = parser.parse_args()
    model, rng = fewlabel.load(options.model), np.random.default_rng(0)

    def report(title, images):
        flags = [row["problem"] == "unlike the training images" for row in model.predict(images)]
        print(f"| {title} | {len(flags):,} | {np.mean(flags):.1%} |", flush=True)

    print("| Images | Count | Flagged |\n|---|---|---|")
    for place, folder in enumerate(options.folders):
        count = options.counts[min(place, len(options.counts) - 1)]
        files = rng.permutation(sorted(file for file in folder.rglob("*") if file.suffix in (".jpg", ".png")))
        for apart, title in (False, folder), (True, f"{folder}: {', '.join(options.apart)}"):
            if chosen := [file for file in files if (file.parent.name in options.apart) == apart][:count]:
                report(title, chosen)
    report("blank frames", np.linspace(0, 255, 8).astype(np.uint8)[:, None, None] * np.ones((48, 48), np.uint8))
    dark = rng.normal(12, 4, (8, 120, 160, 3)).clip(0, 255).astype(np.uint8)
    report("a covered camera's noise", dark)


if __name__ == "__main__":
    main()
