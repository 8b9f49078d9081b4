"""Seconds for each method to train a head on cached features, and what twice the default steps would gain.

The pool and the images that are scored are seeded samples of the training folder, so no test image judges a schedule.
A first run spends some minutes filling the cache, outside the timing.

python benchmarks/head_training.py fer2013/train
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from fewlabel.algorithms.registry import METHODS
from fewlabel.data.listing import list_sources
from fewlabel.recipes.auto import make_plan
from fewlabel.recipes.defaults import enough_steps
from fewlabel.runs.request import make_request
from fewlabel.runtime.clock import Clock


def prepare(folder):
    """The learner that ``train --tune head`` plans for this folder, and its images in a seeded order."""
    request = make_request({"labelled": folder, "method": "supervised", "tune": "head", "steps": 1})
    settings = request.settings()
    listing = list_sources(request.sources, settings.data, settings.run.seed)
    learner = make_plan(settings, listing, Clock(), auto_method=False).learner
    images = listing.load(learner.settings.run.side).labelled
    return learner, images[np.random.default_rng(0).permutation(len(images))]


def with_method(learner, name):
    kind = METHODS[name]
    return replace(learner, settings=replace(learner.settings, method=kind, method_settings=kind.Settings()))


def label_draw(images, classes, count, seed):
    shuffled = images[np.random.default_rng(seed).permutation(len(images))]
    return shuffled[np.concatenate([np.flatnonzero(shuffled.labels == label)[:count] for label in range(classes)])]


def measure(learner, labelled, pool, scored):
    """Seconds at the default steps, and the accuracy at those and at twice as many."""
    steps = enough_steps(learner.settings, len(labelled), len(pool))
    learner.changed(steps=1).fit(labelled, pool)  # fills the cache
    start = time.perf_counter()
    usual = learner.changed(steps=steps).fit(labelled, pool)
    seconds = time.perf_counter() - start
    doubled = learner.changed(steps=2 * steps).fit(labelled, pool)
    return seconds, *(100 * np.mean(fit.model.logits(scored).argmax(1) == scored.labels) for fit in (usual, doubled))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder of class folders")
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--labels-per-class", type=int, default=25)
    parser.add_argument("--pool", type=int, default=3000, help="images in the pool, and as many are scored")
    parser.add_argument("--draws", type=int, default=1)
    options = parser.parse_args()
    learner, images = prepare(options.folder)
    pool, scored, rest = images[: options.pool], images[options.pool : 2 * options.pool], images[2 * options.pool :]
    pool = pool.with_labels(np.full(len(pool), -1), "")
    draws = [label_draw(rest, len(learner.classes), options.labels_per_class, seed) for seed in range(options.draws)]
    print("| Method | Seconds | Accuracy | Gain from twice the steps |\n|---|---|---|---|")

    def report(title, rows):
        seconds, usual, doubled = means = np.mean(rows, axis=0)
        print(f"| {title} | {seconds:.1f} | {usual:.1f} | {doubled - usual:+.1f} |", flush=True)
        return means

    table = []
    for name in options.methods:
        chosen = with_method(learner, name)
        rows = [measure(chosen.changed(seed=seed), labelled, pool, scored) for seed, labelled in enumerate(draws)]
        table.append(report(f"`{name}`", rows))
    report("Mean", table)


if __name__ == "__main__":
    main()
