"""Does grow keep its promise? Repeats a finished run's plan over many label draws, against the hidden labels.

    fewlabel grow fer2013/train --labels-per-class 250 --precision 0.9 --minutes 30 --out run
    python benchmarks/growing_draws.py run

The run's cached features are reused. Each draw freezes one scorer, and all precisions are read from it. An added image
that has no hidden label, such as a foreign one, counts as wrong.
"""

import argparse
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np

from fewlabel.clock import Clock
from fewlabel.data.listing import list_sources
from fewlabel.growing.outcome import freeze
from fewlabel.growing.settings import GrowSettings
from fewlabel.growing.task import Task
from fewlabel.progress import console
from fewlabel.recipes.planning import make_plan
from fewlabel.recipes.request import make_request

PRECISIONS = (0.9, 0.95, 0.99)


def reopen(run, assignments):
    """The learner and the images of a finished run, with any KEY=VALUE changed."""
    changes = {"labelled_views": 1} | tomllib.loads("\n".join(assignments))  # only the plain view is cached for all
    request = make_request(changes, run / "settings.toml", GrowSettings)
    settings = request.settings()
    listing = list_sources(request.sources, settings.data, settings.run.seed)
    learner = make_plan(settings, listing, Clock(), auto_method=False).learner
    return learner, listing.load(settings.run.side)


def true_labels(task):
    return np.concatenate([task.labelled.labels, task.hidden_labels])


def redrawn(task, per_class, seed):
    """The same images, with another draw of labels."""
    truth, rng = true_labels(task), np.random.default_rng(seed)
    order = rng.permutation(len(truth))
    drawn = np.concatenate([order[truth[order] == label][:per_class] for label in range(len(task.classes))])
    rest = order[~np.isin(order, drawn)]
    images = task.images.with_labels(truth, "given")
    return Task(task.classes, images[drawn], images[rest].with_labels(np.full(len(rest), -1), ""), truth[rest])


def frozen_gate(learner, task):
    with tempfile.TemporaryDirectory() as folder:
        return freeze(learner, task, Path(folder))[1]


def measure(gate, task, precision):
    """The share admitted, its true precision, that of the worst class with 20 or more, and the foreign share."""
    admitted, foreign = gate.admit(precision).admitted, task.hidden_labels < 0
    guesses, right = gate.guesses[admitted], (gate.guesses == task.hidden_labels)[admitted]
    by_class = [right[guesses == label].mean() for label in np.flatnonzero(np.bincount(guesses) >= 20)]
    return (
        admitted.mean(),
        right.mean() if admitted.any() else np.nan,
        min(by_class, default=1.0),
        admitted[foreign].mean() if foreign.any() else 0.0,
    )


def summary(rows, precision):
    share, true, worst, foreign = np.array(rows).T
    line = f"P = {precision}: {(true < precision).sum()} of {len(rows)} short, {(share == 0).sum()} empty"
    line += f", median share {np.median(share):.1%}"
    if share.any():
        line += f", true precision median {np.nanmedian(true):.1%} and least {np.nanmin(true):.1%}"
        line += f", worst class {worst.min():.0%}, most foreign admitted {foreign.max():.2%}"
    return line


def arguments(description, draws):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, help="a finished run of fewlabel grow with --labels-per-class")
    parser.add_argument("--draws", type=int, default=draws)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="in TOML's spelling")
    return parser


def main():
    parser = arguments(__doc__, draws=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    learner, data = reopen(options.run, options.set)
    first, console.quiet = Task.of(data), True
    results = {precision: [] for precision in PRECISIONS}
    for seed in range(options.first_seed, options.first_seed + options.draws):
        start, task = time.perf_counter(), redrawn(first, learner.settings.data.labels_per_class, seed)
        gate = frozen_gate(learner.changed(seed=seed), task)
        for precision, rows in results.items():
            rows.append(measure(gate, task, precision))
        figures = "  ".join(f"{rows[-1][0]:.1%} at {rows[-1][1]:.1%}" for rows in results.values())
        print(f"draw {seed}: {figures}  {gate.standing.guarantee}  {time.perf_counter() - start:.0f} s", flush=True)
    for precision, rows in results.items():
        print(summary(rows, precision))


if __name__ == "__main__":
    main()
