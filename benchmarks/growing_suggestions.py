"""What a round of suggestions is worth, with the hidden labels standing in for the person who answers.

    python benchmarks/growing_suggestions.py run accuracy --start 1 --count 400
    python benchmarks/growing_suggestions.py run promise --count 400

accuracy: from --start labels a class, the test accuracy after labelling suggested images and after random ones.
promise: from the run's own number of labels, whether the precision still holds once the answers are in.
"""

import numpy as np
from growing_draws import PRECISIONS, arguments, frozen_gate, measure, redrawn, reopen, summary

from fewlabel.data.images import Images
from fewlabel.growing.suggesting import random_questions, useful_questions
from fewlabel.growing.task import Task
from fewlabel.progress import console


def answered(task, questions):
    """An image without a hidden label, such as a foreign one, gets no answer and stays in the pool."""
    chosen = np.isin(task.pool.hashes, questions.images.hashes) & (task.hidden_labels >= 0)
    answers = task.pool[chosen].with_labels(task.hidden_labels[chosen], questions.source)
    return Task(task.classes, Images.join([task.labelled, answers]), task.pool[~chosen], task.hidden_labels[~chosen])


def compare_accuracy(learner, first, test, options):
    rows = []
    for seed in range(options.draws):
        task, seeded = redrawn(first, options.start, seed), learner.changed(seed=seed)
        model = seeded.fit(task.labelled).model
        asked = useful_questions(task, model, options.count), random_questions(task, model, options.count, seed)
        models = [seeded.fit(answered(task, questions).labelled).model for questions in asked]
        rows.append([np.mean(each.logits(test).argmax(1) == test.labels) for each in (model, *models)])
        print("draw {}: start {:.1%}, suggested {:.1%}, random {:.1%}".format(seed, *rows[-1]), flush=True)
    gains = [100 * (suggested - random) for _, suggested, random in rows]
    print("mean: start {:.1%}, suggested {:.1%}, random {:.1%}".format(*np.mean(rows, axis=0)))
    print(f"gain {np.mean(gains):.1f} points, from {min(gains):.1f} to {max(gains):.1f}")


def check_promise(learner, first, options):
    results = {precision: [] for precision in PRECISIONS}
    for seed in range(options.draws):
        task, seeded = redrawn(first, learner.settings.data.labels_per_class, seed), learner.changed(seed=seed)
        task = answered(task, useful_questions(task, seeded.fit(task.labelled).model, options.count))
        gate = frozen_gate(seeded, task)
        for precision, rows in results.items():
            rows.append(measure(gate, task, precision))
    for precision, rows in results.items():
        print(summary(rows, precision))


def main():
    parser = arguments(__doc__, draws=5)
    parser.add_argument("what", choices=["accuracy", "promise"])
    parser.add_argument("--start", type=int, default=1, help="labels a class before the suggestions")
    parser.add_argument("--count", type=int, default=400)
    options = parser.parse_args()
    learner, data = reopen(options.run, options.set)
    console.quiet = True
    if options.what == "accuracy":
        compare_accuracy(learner, Task.of(data), data.test, options)
    else:
        check_promise(learner, Task.of(data), options)


if __name__ == "__main__":
    main()
