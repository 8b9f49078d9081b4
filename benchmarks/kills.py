"""Kill train, grow, study and cache building at random moments, and compare each resumed result with an unbroken one.

    python benchmarks/kills.py [--kills 50] [--seed 0] [--out trials.json]

Each attempt is a forked child, which spares the imports, so this needs Linux. A child is ended by a timer of its own
processor time, whose signal nothing handles: like SIGKILL it allows no clean-up, and it falls as evenly over the work
on a busy machine as on an idle one. Checkpoints and cache files are written many times a second, so that kills land in
them too. Every trial starts with an empty cache, and every other one is killed again while it resumes.
"""

import argparse
import csv
import json
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
import torch._dynamo  # which the first optimiser would import in every child
from PIL import Image
from sklearn.datasets import load_digits

import fewlabel
import fewlabel.reports
import fewlabel.studies.runner
import fewlabel.studies.summary
from fewlabel.data.pixels import store
from fewlabel.growing import report_data
from fewlabel.networks import feature_cache
from fewlabel.runtime.progress import console
from fewlabel.training import checkpoints

COMMON = {"backbone": "tiny", "batch_size": 8, "mirror": False, "device": "cpu"}
JOBS = {
    "train": lambda data, out: fewlabel.train(
        data / "some", labels_per_class=6, method="flexmatch", steps=20, out=out, **COMMON
    ),
    "teach": lambda data, out: fewlabel.train(  # as auto trains on faces
        data / "some", labels_per_class=6, method="noisy-student", tune="last:1", steps=15, folds=2, out=out, **COMMON
    ),
    "grow": lambda data, out: fewlabel.grow(
        data / "some",
        labels_per_class=24,
        precision=0.8,
        steps=15,
        folds=2,
        rounds=2,
        method="supervised",
        out=out,
        **COMMON,
    ),
    "study": lambda data, out: fewlabel.study(
        {"labelled": data / "some", "test": data / "test", "labels_per_class": 4, "steps": 12, **COMMON},
        method=["supervised", "mean-teacher"],
        seed=[0, 1],
        out=out,
        workers=1,
    ),
    "cache": lambda data, out: fewlabel.train(  # few steps, so decoding and features take most of its time
        data / "many",
        test=data / "test",
        labels_per_class=4,
        tune="head",
        method="fixmatch",
        size=32,
        steps=8,
        scores_only=True,
        out=out,
        **COMMON,
    ),
}


def write_digits(data):
    digits = load_digits()
    rows = np.flatnonzero(digits.target < 3)
    for name, chosen in ("some", rows[:180]), ("many", rows[:480]), ("test", rows[480:]):
        for row in chosen:
            (folder := data / name / str(digits.target[row])).mkdir(parents=True, exist_ok=True)
            Image.fromarray((digits.images[row] * 15).astype(np.uint8)).save(folder / f"{row}.png")


def attempt(job, data, folder, lifetime=0.0):
    """Returns whether it was killed, and its processor time. A ``lifetime`` of 0 has no end."""

    def work():
        os.environ["FEWLABEL_CACHE"], console.quiet = str(folder / "cache"), True
        report_data._MAPPED_GIVEN, report_data.MAPPED_POOL = 10, 20
        if lifetime:
            checkpoints._SHORTEST_INTERVAL, checkpoints._SAVING_SHARE = 0.02, 0.2
            store._SEGMENT_SECONDS = feature_cache._SHARD_SECONDS = 0.005
        signal.setitimer(signal.ITIMER_PROF, lifetime)
        JOBS[job](data, folder / "out")

    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    child.join()
    if child.exitcode not in (0, -signal.SIGPROF):
        sys.exit(f"{job} failed with status {child.exitcode}.")
    return child.exitcode != 0, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def outcome(out):
    """Every file's content, but for the times that it tells."""
    contents = {}
    for file in out.rglob("[!.]*.*"):
        if file.suffix in (".html", ".log"):
            content = None
        elif file.suffix == ".json":
            content = json.loads(file.read_bytes(), object_hook=lambda entry: entry | {"seconds": None})
        elif file.name == "results.csv":
            content = [row | {"seconds": None} for row in csv.DictReader(file.read_text("utf-8-sig").splitlines())]
        else:
            content = file.read_bytes()
        contents[file.relative_to(out).as_posix()] = content
    return contents


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a JSON file for the outcome of each trial")
    arguments = parser.parse_args()
    rng, kills, trials = np.random.default_rng(arguments.seed), Counter(), []
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        write_digits(data := root / "data")
        seconds = {job: attempt(job, data, root / job)[1] for job in JOBS}
        for trial, job in enumerate(cycle(JOBS)):
            if kills.total() >= arguments.kills:
                break
            folder, moments = root / f"trial-{trial}", []
            for _ in range(min(1 + trial // len(JOBS) % 2, arguments.kills - kills.total())):
                moment = rng.uniform(0.01, max(seconds[job] - sum(moments), 0.1))
                if attempt(job, data, folder, moment)[0]:
                    moments.append(moment)
            attempt(job, data, folder)
            kills[job] += len(moments)
            whole, resumed = outcome(root / job / "out"), outcome(folder / "out")
            differing = sorted(name for name in whole | resumed if whole.get(name, ...) != resumed.get(name, ...))
            trials.append({"job": job, "kills": len(moments), "compared": sorted(whole), "differing": differing})
            told = f"differs in {', '.join(differing)}" if differing else f"all {len(whole)} files are the same"
            print(f"{job} ({seconds[job]:.1f} s), killed after {np.round(moments, 2)} s: {told}", flush=True)
    if arguments.out:
        arguments.out.write_text(json.dumps(trials, indent=2), encoding="utf-8")
    wrong = sum(bool(trial["differing"]) for trial in trials)
    print(f"{kills.total()} kills, {dict(kills)}; {wrong} results differ.")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
