"""Seconds for a study once the cache is warm, and what each of its runs spends outside training.

The study runs twice, in two folders under OUT: to fill the cache, and then for the timing. --warm skips the first.

python benchmarks/studies.py fer-table-1 OUT fer2013=FOLDER
"""

import argparse
import time
from pathlib import Path

import fewlabel
from fewlabel.cli.options import keywords
from fewlabel.recipes.learner import Learner
from fewlabel.reports.study_tables import as_markdown


def timing_fits(seconds):
    fit = Learner.fit

    def timed(*arguments, **named):
        start = time.perf_counter()
        fitted = fit(*arguments, **named)
        seconds.append(time.perf_counter() - start)
        return fitted

    return timed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("out", type=Path)
    parser.add_argument("data", nargs="*", metavar="NAME=FOLDER")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--warm", action="store_true", help="the cache is warm already")
    options = parser.parse_args()
    if (options.out / "warm").exists():
        parser.error(f"{options.out} holds a timed study already")
    data = {}
    for name, folder in (pair.split("=", 1) for pair in options.data):
        data.setdefault(name, []).append(folder)
    settings = keywords({"assignments": options.set}) | {"data": data}
    if not options.warm:
        fewlabel.study(options.study, out=options.out / "filling", **settings)

    training = []
    Learner.fit = timing_fits(training)
    start = time.perf_counter()
    summary = fewlabel.study(options.study, out=options.out / "warm", **settings)
    seconds, runs = time.perf_counter() - start, summary["counts"]["finished"]
    print(as_markdown(summary, brief=True))
    print(f"{runs} runs in {seconds:.0f} s: {seconds / runs:.2f} s each, {sum(training) / runs:.2f} s of it training.")


if __name__ == "__main__":
    main()
