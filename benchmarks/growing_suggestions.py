"""What a round of suggestions is worth, with the hidden labels standing in for the person who answers.

    python benchmarks/growing_suggestions.py run --start 1 --count 400

From --start labels a class: the test accuracy after labelling suggested images, and after as many random ones.
"""

import numpy as np
from growing_draws import arguments, redrawn, reopen

from fewlabel.data.images import Images
from fewlabel.growing.suggestions import random_questions, useful_questions
from fewlabel.runtime.progress import console


def answered(task, questions):
    chosen = np.isin(task.pool.keys, questions.keys)
    return Images.join([task.labelled, task.pool[chosen].with_labels(task.hidden_labels[chosen], questions.source)])


def main():
    parser = arguments(__doc__, draws=5)
    parser.add_argument("--start", type=int, default=1, help="labels a class before the suggestions")
    parser.add_argument("--count", type=int, default=400)
    options = parser.parse_args()
    judge, first, test = reopen(options.run, options.set)
    console.quiet, rows = True, []
    for seed in range(options.draws):
        task, seeded = redrawn(first, options.start, seed), judge.recipe.learner.labels_only().changed(seed=seed)
        model = seeded.train(task.labelled).model
        asked = useful_questions(task, model, options.count), random_questions(task, options.count, seed)
        models = [seeded.train(answered(task, questions)).model for questions in asked]
        rows.append([np.mean(each.logits(test).argmax(1) == test.labels) for each in (model, *models)])
        print("draw {}: start {:.1%}, suggested {:.1%}, random {:.1%}".format(seed, *rows[-1]), flush=True)
    gains = [100 * (suggested - random) for _, suggested, random in rows]
    print("mean: start {:.1%}, suggested {:.1%}, random {:.1%}".format(*np.mean(rows, axis=0)))
    print(f"gain {np.mean(gains):.1f} points, from {min(gains):.1f} to {max(gains):.1f}")


if __name__ == "__main__":
    main()
