"""`fewlabel demo` over five seeds: its time, and its accuracy beside labels only and logistic regression.

python benchmarks/demo.py
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression


def logistic_accuracy(run: Path) -> float:
    """On the pixels of the very images that the demo drew as its labels."""
    digits = load_digits()
    is_test = np.arange(len(digits.data)) % 3 == 0
    with (run / "labelled.csv").open(encoding="utf-8-sig", newline="") as file:
        drawn = [int(row["path"].rpartition("#")[2]) for row in csv.DictReader(file)]
    model = LogisticRegression(max_iter=1000).fit(digits.data[~is_test][drawn], digits.target[~is_test][drawn])
    return model.score(digits.data[is_test], digits.target[is_test])


def main() -> None:
    rows = []
    print("seed  seconds  with pool  labels only  logistic")
    for seed in range(5):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "fewlabel", "demo", "--json", "--seed", str(seed), "--out", folder]
            start = time.perf_counter()
            result = json.loads(subprocess.run([*command, *sys.argv[1:]], capture_output=True, check=True).stdout)
            seconds = time.perf_counter() - start
            accuracies = result["test"]["accuracy"], result["baseline"]["test"]["accuracy"]
            rows.append([seconds, *(100 * value for value in (*accuracies, logistic_accuracy(Path(folder))))])
        print("{:4}  {:7.1f}  {:9.1f}  {:11.1f}  {:8.1f}".format(seed, *rows[-1]), flush=True)
    print("mean  {:7.1f}  {:9.1f}  {:11.1f}  {:8.1f}".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
