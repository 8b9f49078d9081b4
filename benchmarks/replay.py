"""The auto recipe's accuracy over many label draws: plan it on one machine, and carry the plans out on a faster one.

    python benchmarks/replay.py plan fer2013 plans/25 -- --labels-per-class 25 --minutes 30
    python benchmarks/replay.py run plans/25 --seeds 0 1 2 --ablate --set 'device="cuda"' --set 'dtype="auto"'
    python benchmarks/replay.py table plans/*

`plan` stops `fewlabel train` once it has saved its plan, so the pool and the steps are those that fit this machine.
`--ablate` adds runs of the same network with the labels only, and with the pool's statistics but no loss on the pool.
Each of those also runs for three times the steps, which is as many training images as the full recipe has.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats


def plan(options):
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "fewlabel", "train", options.data / "train", "--test", options.data / "test"]
        process = subprocess.Popen([*command, "--out", run, *options.train_options])
        while not (saved := Path(run) / "settings.toml").exists():
            if process.poll() is not None:
                sys.exit("The run failed.")
            time.sleep(0.2)
        process.kill()
        process.wait()
        options.folder.mkdir(parents=True)
        (options.folder / "settings.toml").write_bytes(saved.read_bytes())


def run(options):
    import fewlabel
    from fewlabel.algorithms.noisy_student import NoisyStudent
    from fewlabel.runs.request import read_config

    full = read_config(options.folder / "settings.toml") | tomllib.loads("\n".join(options.set))
    arms = {"full recipe": full}
    if options.ablate:
        of_the_pool = {*NoisyStudent.Settings.model_fields, "screen_pool", "estimate_shares", "held_by"}
        alone = {key: value for key, value in full.items() if key not in of_the_pool}
        alone |= {"method": "supervised", "pool_limit": 0}
        for name, arm in ("labels only", alone), ("pool statistics", full | {"unlabelled_weight": 0.0}):
            for times in 1, 3:
                arms[f"{name}, steps x{times}"] = arm | {"steps": times * full["steps"], "baseline": False}
    for seed in options.seeds:
        for name, arm in arms.items():
            fewlabel.train(**{"scores_only": True} | arm | {"seed": seed}, out=options.folder / name / str(seed))


def difference(ours, theirs):
    """The paired mean in points, with Student's 95% interval over the seeds."""
    gaps = [100 * (ours[seed] - theirs[seed]) for seed in ours.keys() & theirs.keys()]
    if len(gaps) < 2:
        return f"{gaps[0]:+.1f}"
    return f"{np.mean(gaps):+.1f} ± {stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps):.1f}"


def table(options):
    print("| Plan | Run | Accuracy of each draw | Mean | The full recipe's gain | Largest ECE | Pool used |")
    print("|---" * 7 + "|")
    for folder in options.folders:
        results, accuracy = defaultdict(list), defaultdict(dict)
        for file in sorted(folder.glob("*/*/result.json")):
            name, seed, result = file.parent.parent.name, file.parent.name, json.loads(file.read_bytes())
            scored = {name: result} | ({"its baseline": result["baseline"]} if "baseline" in result else {})
            for name, part in scored.items():
                results[name].append((part["test"]["ece"], part.get("counts", {}).get("unlabelled_used", 0)))
                accuracy[name][seed] = part["test"]["accuracy"]
        for name, by_seed in accuracy.items():
            each = ", ".join(f"{100 * value:.1f}" for value in by_seed.values())
            gain = "" if name == "full recipe" else difference(accuracy["full recipe"], by_seed)
            ece, pool = np.max(results[name], axis=0)
            mean = 100 * np.mean(list(by_seed.values()))
            print(f"| {folder.name} | {name} | {each} | {mean:.1f} | {gain} | {ece:.3f} | {pool:,.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    verbs = parser.add_subparsers(required=True)
    planning, running, tabling = (verbs.add_parser(verb.__name__) for verb in (plan, run, table))
    planning.add_argument("data", type=Path, help="holds train/ and test/")
    planning.add_argument("folder", type=Path)
    planning.add_argument("train_options", nargs="*")
    running.add_argument("folder", type=Path)
    running.add_argument("--seeds", type=int, nargs="+", default=[0])
    running.add_argument("--ablate", action="store_true")
    running.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="in TOML's spelling")
    tabling.add_argument("folders", type=Path, nargs="+")
    for one, verb in (planning, plan), (running, run), (tabling, table):
        one.set_defaults(verb=verb)
    options = parser.parse_args()
    options.verb(options)


if __name__ == "__main__":
    main()
