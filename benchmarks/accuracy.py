"""`fewlabel train` with the auto recipe: accuracy, wall time and peak memory for some label budgets and draws.

    python benchmarks/accuracy.py fer2013 runs --labels 25 --seeds 0 -- --minutes 10

DATA holds train/ and test/, with every class in both. Each run starts with an empty cache, unless --cache names one to
keep. Whatever follows the double dash goes to `fewlabel train`. Peak memory is measured on Linux and macOS only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path


def measure(command: list[str], cache: str) -> tuple[float, float]:
    """Seconds, and the peak resident gigabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, env=os.environ | {"FEWLABEL_CACHE": cache})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--labels", type=int, nargs="+", default=[25])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--cache")
    parser.add_argument("train_options", nargs="*")
    options = parser.parse_intermixed_args()
    for seed, labels in product(options.seeds, options.labels):
        run = options.out / f"labels-{labels}-seed-{seed}"
        command = [sys.executable, "-m", "fewlabel", "train", options.data / "train", "--test", options.data / "test"]
        command += ["--labels-per-class", labels, "--seed", seed, "--out", run, *options.train_options]
        with tempfile.TemporaryDirectory() as empty:
            seconds, gigabytes = measure(list(map(str, command)), options.cache or empty)
        result = json.loads((run / "result.json").read_text(encoding="utf-8"))
        test, baseline, plan = result["test"], result["baseline"]["test"], result["plan"]
        print(
            f"{labels} a class, seed {seed}: {test['accuracy']:.1%}, balanced {test['balanced_accuracy']:.1%} "
            f"(labels only {baseline['accuracy']:.1%}, balanced {baseline['balanced_accuracy']:.1%}), "
            f"ECE {test['ece']:.3f}, {seconds:.0f} s, {gigabytes:.2f} GB; "
            f"{plan['backbone']} at {plan['size']} px, tune {plan['tune']}, {plan['steps']:,} steps, "
            f"pool {result['counts']['unlabelled_used']:,}",
            flush=True,
        )


if __name__ == "__main__":
    main()
