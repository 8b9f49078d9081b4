"""How many answers ``fewlabel label`` takes from class names alone, with a stand-in who answers from the truth.

    python benchmarks/labelling_answers.py clothing/train work --seeds 20
    python benchmarks/labelling_answers.py clothing/train work --seeds 20 --other outwear,skirt
    python benchmarks/labelling_answers.py cifar100/test work --accuracy 0.9 --peers

The class folders give the names and the truth. ``--other`` leaves names out, so that their images are of no class. The
images are read once, into a folder under WORK that each seed starts from a copy of. To save time, the backbone is
loaded once and no model is saved.

``--peers`` adds other ways of choosing questions on the same features: at random with our model, and the strategies of
scikit-activeml (install it first) with a logistic regression. They are given our check, and the moment to begin it
that is best in hindsight.
"""

import argparse
import functools
import json
import logging
import shutil
import warnings
from bisect import bisect_left
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

import fewlabel
from fewlabel.analysis.audit import Audit, draw_weights
from fewlabel.analysis.betting import allowed_errors
from fewlabel.analysis.ladder import OPEN, attempt_risk
from fewlabel.api.label import open_loop
from fewlabel.data.readers.tables import read_table
from fewlabel.labelling import head
from fewlabel.labelling.features import Features
from fewlabel.labelling.loop import Loop
from fewlabel.labelling.outputs import Outputs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--accuracy", type=float)
    parser.add_argument("--precision", type=float)
    parser.add_argument("--questions", type=int)
    parser.add_argument("--other", default="", metavar="CLASSES")
    parser.add_argument("--peers", nargs="*", metavar="STRATEGY")
    options = parser.parse_args()
    logging.getLogger("fewlabel").setLevel(logging.WARNING)
    classes = sorted({path.name for path in options.folder.iterdir()} - {*options.other.split(",")})

    def truth(paths):
        return [name if (name := Path(path).parent.name) in classes else "other" for path in paths]

    load, loaded = Features._load, {}
    Features._load = lambda self, plan: loaded.get(key := json.dumps(plan)) or loaded.setdefault(key, load(self, plan))
    Outputs._write_model = lambda self, features: classes
    start = options.work / f"{options.folder.parent.name}-{options.folder.name}-{len(classes)}"
    fewlabel.label(options.folder, classes=classes, answer=truth, questions=0, out=start)
    if options.peers is not None:
        compare(start, truth, classes, options)
        return

    rows = [sitting(start, truth, seed, options) for seed in range(options.seeds)]
    for count in sorted({min(5, len(rows)), len(rows)}):
        medians = {name: float(np.median([row[name] for row in rows[:count]])) for name in rows[0]}
        print(f"Medians of {count} seeds:", medians)
    level = options.precision or options.accuracy or 0.95
    print(sum(row["met"] and row["right"] < level for row in rows), "of", len(rows), "promises are false")


def sitting(start, truth, seed, options):
    seen = []

    def watching(self, *arguments, page=Loop.page):
        seen.append(self.status())
        return page(self, *arguments)

    with TemporaryDirectory(dir=start.parent) as out, mock.patch.object(Loop, "page", watching):
        shutil.copytree(start, out, dirs_exist_ok=True)
        goal = {"accuracy": options.accuracy, "precision": options.precision}
        result = fewlabel.label(out, answer=truth, seed=seed, questions=options.questions, **goal)
        table = read_table(Path(out, "labels.csv"))
    counted = np.array(table["source"]) == "model" if options.precision else slice(None)
    promise, early = result[result["goal"]["kind"]], next((one for one in seen if one.asked >= 200), seen[-1])
    actual = np.array(truth(table["path"]))
    row = {
        "answers": result["counts"]["asked"],
        "teaching": next((one.asked for one in seen if one.phase == "checking"), result["counts"]["asked"]),
        "added": result["counts"]["added"],
        "met": promise["met"],
        "right": round(float(np.mean((np.array(table["label"]) == actual)[counted])), 4),
        "attempts": promise["attempts"],
        "forecast after 200": early.asked + (early.expected or 0),
        "shares in their intervals": round(
            np.mean(
                [
                    low <= np.mean(actual == one["name"]) <= high
                    for one in result["pool_shares"]
                    for low, high in [one["interval"]]
                ]
            ).item(),
            2,
        ),
    }
    offer = next(((one.asked, one.offer) for one in seen if one.offer), "")
    print(f"seed {seed}:", row, offer, flush=True)
    return row


def compare(start, truth, classes, options):
    with open_loop(start, background=False) as loop:
        loop.workers.catch_up()
        beliefs, keys = loop._sitting.snapshot.beliefs, loop._sitting.snapshot.situation.keys
    labels = np.array([classes.index(name) for name in truth(keys)])

    def ours(answers):
        return head.believe(beliefs.read, beliefs.points, beliefs.names, answers, len(classes)).probabilities[:, :-1]

    def at_random(answers, count, rng):
        return ours(answers), rng.permutation(np.flatnonzero(answers < 0))[:count]

    for name in options.peers or ["random", *STRATEGIES]:
        found = []
        for seed in range(options.seeds):
            choose = at_random if name == "random" else activeml(name, beliefs.points, len(classes), seed)
            found.append(race(choose, labels, options.accuracy or 0.95, np.random.default_rng(seed)))
        print(f"{name}: answers until it is right, and until that is shown:", np.median(found, 0), found, flush=True)


STRATEGIES = {
    "margin": ("UncertaintySampling", {"method": "margin_sampling"}),
    "least-confident": ("UncertaintySampling", {"method": "least_confident"}),
    "entropy": ("UncertaintySampling", {"method": "entropy"}),
    "falcun": ("Falcun", {}),
}


def activeml(name, points, classes, seed):
    from skactiveml import pool
    from skactiveml.classifier import SklearnClassifier
    from sklearn.linear_model import LogisticRegression

    warnings.simplefilter("ignore")
    kind, settings = STRATEGIES[name]
    strategy = getattr(pool, kind)(missing_label=-1, random_state=seed, **settings)
    model = SklearnClassifier(LogisticRegression(C=10), classes=range(classes), missing_label=-1, random_state=seed)

    def choose(answers, count, rng):
        model.fit(points, answers)
        return model.predict_proba(points), strategy.query(points, answers, clf=model, fit_clf=False, batch_size=count)

    return choose


def race(choose, labels, level, rng):
    """The answers until the set is right enough, and the fewest with which our check would have shown that."""
    answers, allowed = np.full(len(labels), -1), allowed_errors(len(labels), level)
    counts, errors, shown = [], [], len(labels) - allowed
    while (asked := int((answers >= 0).sum())) < shown:
        probabilities, chosen = choose(answers, min(max(100, asked // 6), len(labels) - asked), rng)
        right = (probabilities.argmax(1) == labels)[answers < 0]
        counts.append(asked)
        errors.append(int((~right).sum()))
        if errors[-1] <= allowed:
            doubts = 1 - probabilities.max(1)[answers < 0]
            weights = draw_weights(doubts * errors[-1] / doubts.sum(), allowed / len(doubts))
            audit = Audit(rng.random(len(doubts)), doubts, weights, attempt_risk(1))
            enough = functools.partial(is_enough, audit, right, allowed)
            shown = min(shown, asked + bisect_left(range(len(doubts)), True, key=enough))
        answers[chosen] = labels[chosen]
    return round(np.interp(-allowed, np.maximum.accumulate(-np.array(errors)), counts)), shown


def is_enough(audit, right, allowed, draws):
    verdicts = np.full(len(right), OPEN)
    verdicts[audit.order[:draws]] = right[audit.order[:draws]]
    return audit.shows(verdicts, allowed)


if __name__ == "__main__":
    main()
