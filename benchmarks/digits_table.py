"""Every method from scratch on scikit-learn's digits with 2 labels a class, beside labels only on the same draws.

python benchmarks/digits_table.py
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import fewlabel
from fewlabel.algorithms.registry import METHODS
from fewlabel.runtime.progress import console

RECIPE = {"labels_per_class": 2, "backbone": "tiny", "side": 16, "mirror": False, "dtype": "float32"}
ROWS = {name: {"method": name} for name in METHODS} | {
    "supervised labelled_view=strong": {"method": "supervised", "labelled_view": "strong"},
    "fixmatch passes=joint": {"method": "fixmatch", "passes": "joint"},
}


def accuracy(**settings):
    digits = load_digits()
    images, is_test = np.rint(digits.images * 255 / 16).astype(np.uint8), np.arange(len(digits.images)) % 3 == 0
    train, test = ((images[chosen], digits.target[chosen]) for chosen in (~is_test, is_test))
    with tempfile.TemporaryDirectory() as folder:
        result = fewlabel.train(train, test=test, out=Path(folder) / "run", baseline=False, **RECIPE | settings)
    return 100 * result["test"]["accuracy"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help="methods; all of them by default")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()
    console.quiet = True
    print("| Method | Accuracy | Gain over labels only | Draws won |\n|---|---|---|---|")
    scores = {}
    for row in dict.fromkeys(["supervised", *options.rows]):
        scores[row] = np.array([accuracy(seed=seed, steps=options.steps, **ROWS[row]) for seed in range(options.draws)])
        gains = scores[row] - scores["supervised"]
        compared = f"{gains.mean():+.1f} ± {gains.std(ddof=1) / len(gains) ** 0.5:.1f} | {(gains > 0).sum()}"
        spread = f"{scores[row].mean():.1f} ± {scores[row].std(ddof=1):.1f}"
        print(f"| `{row}` | {spread} | {'|' if row == 'supervised' else compared} |", flush=True)


if __name__ == "__main__":
    main()
