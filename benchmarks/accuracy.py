"""The default `fewlabel train`, scored afterwards by `evaluate`: accuracy, wall time and peak memory.

    python benchmarks/accuracy.py fer2013 runs --labels 0 25 --seeds 0 1 -- --minutes 10

DATA holds train/ and test/, with every class in both. For each number of labels, the first seed starts with an empty
cache. Later seeds draw other labels, and take over its plan, its pool and its cache. With --plan, all runs take those
of an earlier run. Whatever follows the double dash goes to `fewlabel train`. The test images' features are kept in
OUT/scoring, where no training sees them. Peak memory is measured on Linux and macOS only.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import fewlabel


def train(words: list[object], run: Path, cache: Path) -> str:
    """Its seconds, and its peak resident memory."""
    command, start = [sys.executable, "-m", "fewlabel", "train", *map(str, words), "--out", run], time.perf_counter()
    process = subprocess.Popen(command, env=os.environ | {"FEWLABEL_CACHE": str(cache)})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return f"{time.perf_counter() - start:.0f} s, {usage.ru_maxrss / (1e9 if sys.platform == 'darwin' else 1e6):.1f} GB"


def scores(run: Path, test: Path, balanced: bool = False) -> str:
    scored = fewlabel.evaluate(run, test, balanced=balanced)
    return f"{scored['accuracy']:.1%}, balanced {scored['balanced_accuracy']:.1%}, ECE {scored['ece']:.3f}"


def described(run: Path) -> str:
    result = json.loads((run / "result.json").read_text(encoding="utf-8"))
    plan, pool = result["plan"], result["counts"]["unlabelled_used"]
    beside = f" beside {plan['beside']} at {plan['beside_size']} px" if "beside" in plan else ""
    words = f"{plan['backbone']} at {plan['size']} px{beside}, tune {plan['tune']}, pool {pool:,}"
    if estimate := result.get("estimate"):
        words += "; own estimate {:.1%} ({:.1%} to {:.1%})".format(estimate["accuracy"], *estimate["interval"])
    return words


def thinned(test: Path, every: int, table: Path) -> Path:
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("w", encoding="utf-8", newline="") as file:
        rows = [(image, image.parent.name) for image in sorted(test.resolve().glob("*/*"))[::every]]
        csv.writer(file).writerows([("path", "label"), *rows])
    return table


def cache_of(run: Path) -> Path:
    return run.with_name(f"{run.name}-cache")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--labels", type=int, nargs="+", default=[25])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--plan", type=Path, help="a run of this script, made with seed 0")
    parser.add_argument("--labels-only", action="store_true", help="also score the first seed's head without a pool")
    parser.add_argument("--test-every", type=int, default=1, metavar="N", help="score only every Nth test image")
    parser.add_argument("train_options", nargs="*")
    options = parser.parse_intermixed_args()
    os.environ["FEWLABEL_CACHE"], test = str(options.out / "scoring"), options.data / "test"
    if options.test_every > 1:
        test = thinned(test, options.test_every, options.out / "test.csv")
    for labels in options.labels:
        first = options.plan
        for seed in options.seeds:
            run, draw = options.out / f"labels-{labels}-seed-{seed}", ["--labels-per-class", labels, "--seed", seed]
            if first is None:
                first, how = run, "empty cache"
                cost = train(
                    [options.data / "train", *draw, "--set=pool_seed=0", *options.train_options], run, cache_of(run)
                )
            else:
                again, how = (
                    ["--config", first / "settings.toml", f"--set=held_folds={5 * bool(labels)}"],
                    "reused cache",
                )
                cost = train([*again, *draw], run, cache_of(first))
            print(f"{labels} a class, seed {seed}, {how}: {scores(run, test)}; {cost}; {described(run)}", flush=True)
            if seed == options.seeds[0]:
                print(f"  with --balanced: {scores(run, test, balanced=True)}", flush=True)
            if options.labels_only and labels and seed == options.seeds[0]:
                alone, words = run.with_name(f"{run.name}-alone"), ["--config", run / "settings.toml"]
                train(
                    [*words, "--method", "linear", "--set=pool_limit=0", "--set=held_folds=0"], alone, cache_of(first)
                )
                print(f"  labels only: {scores(alone, test)}", flush=True)


if __name__ == "__main__":
    main()
