"""AutoGluon's few-shot mode with 25 labels a class, beside `fewlabel train` with 12 of those same labels.

    PEER/bin/python benchmarks/autogluon_few_shot.py clothing runs --side autogluon --minutes 5
    python benchmarks/autogluon_few_shot.py clothing runs --side fewlabel --minutes 5

PEER is an environment of its own, with `pip install autogluon.multimodal`. DATA holds train/ and test/, as class
folders. Both sides make the same draws, and are scored on the same test images after their time has been taken.
fewlabel also gets the rest of train/ as its pool, which the peer cannot use.

The peer fits a support vector machine on each of --backbones, at 224 px. Its best is chosen by the test images, which
favours it, among those whose fit took no longer than --minutes. What follows a double dash goes to `fewlabel train`.
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

THEIR_LABELS, OUR_LABELS = 25, 12
#: The peer's version of timm finds CLIP's weights only if it is told their file. It would read DINOv2 at 518 px.
CLIP = "clip", {"pretrained_cfg_overlay": {"hf_hub_filename": "open_clip_model.safetensors"}}
DINO = "imagenet", {"img_size": 224, "pretrained_cfg_overlay": {"input_size": (3, 224, 224)}}
BACKBONES = {
    "clip-b32": ("vit_base_patch32_clip_quickgelu_224.openai", *CLIP),
    "clip-b16": ("vit_base_patch16_clip_quickgelu_224.openai", *CLIP),
    "clip-l14": ("vit_large_patch14_clip_quickgelu_224.openai", *CLIP),
    "dinov2-s": ("vit_small_patch14_dinov2.lvd142m", *DINO),
    "dinov2-b": ("vit_base_patch14_dinov2.lvd142m", *DINO),
}


def by_class(folder):
    return {kind.name: sorted(map(str, kind.iterdir())) for kind in sorted(folder.resolve().iterdir()) if kind.is_dir()}


def drawn_labels(data, seed, count):
    """The first ``count`` of one draw for each class, so that fewer labels are a part of more."""
    rng = random.Random(seed)
    draws = {label: rng.sample(files, THEIR_LABELS) for label, files in by_class(data / "train").items()}
    return [(file, label) for label, files in draws.items() for file in files[:count]]


def scored_images(data, most):
    """The same for every seed and side."""
    rows = [(file, label) for label, files in by_class(data / "test").items() for file in files]
    return sorted(random.Random(0).sample(rows, min(most or len(rows), len(rows))))


def written(table, rows):
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *rows])
    return table


def show(title, seconds, accuracy, balanced, count):
    print(
        f"{title}: {accuracy:.1%}, balanced {balanced:.1%}, on {count:,} images; fitted in {seconds:.0f} s", flush=True
    )


def autogluon(options, seed, test):
    import pandas as pd
    import timm
    from autogluon.multimodal import MultiModalPredictor
    from autogluon.multimodal.models import timm_image
    from sklearn.metrics import accuracy_score, balanced_accuracy_score

    labelled = pd.DataFrame(drawn_labels(options.data, seed, THEIR_LABELS), columns=["image", "label"])
    test, in_time = pd.DataFrame(test, columns=["image", "label"]), {}
    for backbone in options.backbones:
        name, norm, loading = BACKBONES[backbone]
        timm_image.create_model = partial(timm.create_model, **loading)
        settings = {
            "model.names": ["timm_image"],
            "model.timm_image.checkpoint_name": name,
            "model.timm_image.image_norm": norm,
        }
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            predictor = MultiModalPredictor(
                problem_type="few_shot_classification", label="label", path=f"{folder}/model", verbosity=0
            )
            predictor.fit(labelled, hyperparameters=settings, seed=seed)
            seconds = time.perf_counter() - start
            guesses = predictor.predict(test[["image"]])
        scores = accuracy_score(test["label"], guesses), balanced_accuracy_score(test["label"], guesses)
        show(f"seed {seed}, autogluon, {THEIR_LABELS} a class, {backbone}", seconds, *scores, len(test))
        if seconds <= 60 * options.minutes:
            in_time[backbone] = scores[0]
    print(f"seed {seed}, its best within {options.minutes:g} minutes: {max(in_time, key=in_time.get, default='none')}")


def fewlabel(options, seed, test):
    def verb(*words):
        command = [shutil.which("fewlabel"), *map(str, words), "--json"]
        environment = os.environ | {"FEWLABEL_CACHE": options.cache or empty}
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)

    options.out.mkdir(parents=True, exist_ok=True)
    run = options.out / f"{options.data.resolve().name}-seed-{seed}"
    labels = written(Path(f"{run}-labels.csv"), drawn_labels(options.data, seed, OUR_LABELS))
    budget = ["--minutes", options.minutes, "--seed", seed, *options.train_options]
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        verb("train", labels, "--unlabelled", options.data / "train", "--out", run, *budget)
        seconds = time.perf_counter() - start
        scored = verb("evaluate", run, written(Path(f"{run}-test.csv"), test))
    figures = scored["accuracy"], scored["balanced_accuracy"], scored["count"]
    show(f"seed {seed}, fewlabel, {OUR_LABELS} a class", seconds, *figures)


def main():
    sides = {"autogluon": autogluon, "fewlabel": fewlabel}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--side", choices=sides, required=True)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--test-images", type=int, help="score on a fixed random subset of this size")
    parser.add_argument("--backbones", choices=BACKBONES, nargs="+", default=list(BACKBONES), help="the peer's")
    parser.add_argument("--cache", help="fewlabel's cache, which is otherwise empty for each run")
    parser.add_argument("train_options", nargs="*")
    options = parser.parse_intermixed_args()
    for seed in options.seeds:
        sides[options.side](options, seed, scored_images(options.data, options.test_images))


if __name__ == "__main__":
    main()
