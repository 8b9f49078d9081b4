"""Does grow keep its promise, and how much does it add? Repeats a finished run's plan over many label draws.

    fewlabel grow cifar100/train --labels-per-class 50 --minutes 30 --out run
    python benchmarks/growing_draws.py run --answers 300 1000
    python benchmarks/growing_draws.py run --labels clear --pool 10000

The run's cached features are reused, and the hidden labels stand in for the person, so the answers are simulated. The
labels are fair, or clear (the hardest quarter of each class was passed over), or lack a tenth of the classes, whose
images stay in the pool. One part of the labels is held out to calibrate the confidences, not five. "uniform" is what a
sample of the same size from the whole pool would add, on the same ranking.
"""

import argparse
import tempfile
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.ladder import attempt_risk
from fewlabel.analysis.precision import Evidence, certify
from fewlabel.annotation.answers import ask
from fewlabel.annotation.check import IS_OTHER, NONE
from fewlabel.growing.outcome import for_questions
from fewlabel.growing.run import first_check
from fewlabel.growing.scorer import Judge
from fewlabel.growing.settings import GrowSettings
from fewlabel.growing.task import Task
from fewlabel.recipes.auto import make_plan
from fewlabel.recipes.cross_validation import CrossValidation
from fewlabel.runs.request import make_request
from fewlabel.runtime.clock import Clock
from fewlabel.runtime.progress import console


def reopen(run, assignments):
    """The judge, the images and the test images of a finished run, with any KEY=VALUE changed."""
    changes = {"labelled_views": 1} | tomllib.loads("\n".join(assignments))  # only the plain view is cached for all
    request = make_request(changes, run / "settings.toml", GrowSettings)
    listing = request.listing()
    plan = make_plan(request, listing, Clock(), lambda *_: [])
    data = listing.load(plan.settings.run.side)
    return (
        Judge(plan.recipe, GrowSettings.model_validate(request.verb_values())),
        Task.of(data, listing.roles),
        data.test,
    )


def true_labels(task):
    return np.concatenate([task.labelled.labels, task.hidden_labels])


def redrawn(task, per_class, seed, drawable=None, lacking=0, pool=None):
    """The same images, with another draw of labels from the ``drawable`` ones, and none for ``lacking`` classes."""
    rng = np.random.default_rng(seed)
    kept = np.sort(rng.permutation(len(task.classes))[lacking:])
    numbers = np.full(len(task.classes), IS_OTHER)
    numbers[kept] = np.arange(len(kept))
    truth = numbers[true_labels(task)]
    order = rng.permutation(len(truth))
    offered = order if drawable is None else order[drawable[order]]
    drawn = np.concatenate([offered[truth[offered] == label][:per_class] for label in range(len(kept))])
    rest = rng.permutation(order[~np.isin(order, drawn)])[:pool]  # or its start would lack the rare classes
    labelled, unknown = task.images[drawn].with_labels(truth[drawn], "given"), np.full(len(rest), NONE)
    return Task(
        [task.classes[n] for n in kept], labelled, task.images[rest].with_labels(unknown, ""), truth[rest], unknown
    )


def clear_images(learner, task):
    """All but the quarter of each class that the run's labels explain worst."""
    truth, logits = true_labels(task), learner.labels_only().train(task.labelled).model.logits(task.images)
    ease = logits[np.arange(len(truth)), truth] - np.logaddexp.reduce(logits, axis=1)
    return ease >= np.array([np.quantile(ease[truth == label], 0.25) for label in range(len(task.classes))])[truth]


def judged(judge, task, folder):
    recipe = replace(judge.recipe, learner=replace(judge.recipe.learner, classes=task.classes))
    pool = task.pool[: recipe.learner.settings.run.pool_limit]
    fitted = recipe.fit(task.labelled, pool)
    held = CrossValidation(recipe.changed(held_folds=1)).run(task.labelled, pool, lambda name: None, "")
    model = fitted.model.with_temperature(fit_temperature(held.logits, held.images.labels))
    return for_questions(replace(judge, recipe=recipe), task, replace(fitted, model=model), True, folder)


def checked(task, outcome, most, folder):
    """The share of the pool that the model labels, the true precision of that, and the answers taken."""
    check = first_check(folder, task, outcome, np.zeros(len(task.images), bool), [], 0)
    check.reconsider()
    truth = {
        key: task.classes[n] if n >= 0 else "other" for key, n in zip(task.pool.keys, task.hidden_labels, strict=True)
    }
    ask(lambda paths: [truth[path] for path in paths], check, most, lambda: None)
    added = check.labels()[len(task.labelled) :]
    right = (added == task.hidden_labels)[added != NONE]
    return len(right) / len(added), right.mean() if len(right) else 1.0, check.asked


def uniform(task, outcome, size):
    """The pool is in random order, so its start is a uniform sample."""
    right = outcome.guesses == task.hidden_labels
    evidence = Evidence(outcome.scores[:size], right[:size], np.ones(size), task.pool.groups[:size])
    rest = outcome.scores[size:]
    return (rest >= certify(evidence, rest, outcome.precision["asked"], attempt_risk(1))).sum() / len(right)


def arguments(description, draws):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, help="a finished run of fewlabel grow with --labels-per-class")
    parser.add_argument("--draws", type=int, default=draws)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="in TOML's spelling")
    return parser


def main():
    parser = arguments(__doc__, draws=20)
    parser.add_argument("--labels", nargs="+", default=["fair"], choices=["fair", "clear", "lacking"])
    parser.add_argument("--answers", nargs="+", type=int, default=[300])
    parser.add_argument("--pool", type=int, help="its size, if not all the other images")
    options = parser.parse_args()
    judge, first, _ = reopen(options.run, options.set)
    learner = judge.recipe.learner
    console.quiet, per_class, folder = True, learner.settings.data.labels_per_class, Path(tempfile.gettempdir())
    for kind in options.labels:
        drawable = clear_images(learner, first) if kind == "clear" else None
        lacking, results = (
            max(len(first.classes) // 10, 1) * (kind == "lacking"),
            {most: [] for most in options.answers},
        )
        for seed in range(options.draws):
            task = redrawn(first, per_class, seed, drawable, lacking, options.pool)
            outcome = judged(judge.changed(seed=seed), task, folder)
            for most, rows in results.items():
                rows.append([*checked(task, outcome, most, folder), uniform(task, outcome, most)])
                print(f"  {kind}, draw {seed}, {most}:", np.round(rows[-1], 3), flush=True)
        for most, rows in results.items():
            share, true, asked, sampled = np.array(rows).T
            print(
                f"{kind} labels, at most {most} answers (median {np.median(asked):.0f}), pool of {len(task.pool):,}: "
                f"{(true < outcome.precision['asked']).sum()} of {len(rows)} short, least precision {true.min():.1%}; "
                f"median share {np.median(share):.1%}, {(share == 0).sum()} empty; uniform {np.median(sampled):.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
