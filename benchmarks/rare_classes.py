"""How many images of rare classes `suggest --class` finds, beside plain `suggest`. The answers are simulated.

    python benchmarks/rare_classes.py faces runs --seeds 0 1 2 -- --minutes 10

FACES holds images/ and legend.csv, with the columns image and emotion. Each run gets 15 labels for each of five
classes, and all other images as its pool. Whatever follows the double dash goes to `fewlabel train`.
"""

import argparse
import csv
import random
import subprocess
from collections import Counter
from pathlib import Path

from measuring import FEWLABEL

COMMON, RARE = ["happiness", "neutral"], ["anger", "sadness", "surprise"]
LABELS, QUESTIONS = 15, 100


def rows_of(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_draw(table, images, truth, seed):
    rng = random.Random(seed)
    with table.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label"])
        for label in COMMON + RARE:
            members = sorted(name for name in truth if truth[name] == label)
            writer.writerows((images / name, label) for name in rng.sample(members, LABELS))


def fewlabel(*words):
    subprocess.run([*FEWLABEL, *map(str, words)], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("faces", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("train_options", nargs="*")
    options = parser.parse_intermixed_args()
    images = options.faces.resolve() / "images"
    truth = {row["image"]: row["emotion"] for row in rows_of(options.faces / "legend.csv")}
    options.out.mkdir(parents=True, exist_ok=True)
    for seed in options.seeds:
        run, labels = options.out / f"seed-{seed}", options.out / f"labels-{seed}.csv"
        write_draw(labels, images, truth, seed)
        fewlabel("train", labels, "--unlabelled", images, "--seed", seed, "--out", run, *options.train_options)
        for title, wanted in ("suggest --class", ["--class", *RARE]), ("suggest", []):
            fewlabel("suggest", run, *wanted, "--count", QUESTIONS, "--out", sheet := run / "questions.csv")
            found = Counter(truth.get(Path(row["path"]).name) for row in rows_of(sheet))
            each = ", ".join(f"{label} {found[label]}" for label in RARE)
            print(f"seed {seed}, {title}: {sum(found[label] for label in RARE)} of {QUESTIONS} ({each})", flush=True)


if __name__ == "__main__":
    main()
