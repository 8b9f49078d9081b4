"""AutoGluon's few-shot mode with 25 labels a class, beside runs of `fewlabel train` with fewer.

    PEER/bin/python benchmarks/autogluon_few_shot.py clothing --minutes 5 --ours runs/clothing/labels-5-seed-0

PEER is an environment of its own, with `pip install autogluon.multimodal`, and `fewlabel` must be on the path. DATA
holds train/ and test/, as class folders. Our runs are those of accuracy.py, which also get the rest of train/ as their
pool. The peer cannot use one. Each side draws its own labels, and both are scored on the same test images.

The peer fits a support vector machine on each of --backbones, at 224 px. Its best is chosen by the test images, which
favours it, among those whose fit took no longer than --minutes.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

LABELS = 25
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


def drawn_labels(data, seed):
    rng = random.Random(seed)
    return [(file, label) for label, files in by_class(data / "train").items() for file in rng.sample(files, LABELS)]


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

    labelled = pd.DataFrame(drawn_labels(options.data, seed), columns=["image", "label"])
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
        show(f"seed {seed}, autogluon, {LABELS} a class, {backbone}", seconds, *scores, len(test))
        if seconds <= 60 * options.minutes:
            in_time[backbone] = scores[0]
    print(f"seed {seed}, its best within {options.minutes:g} minutes: {max(in_time, key=in_time.get, default='none')}")


def ours(run, test):
    result = json.loads((run / "result.json").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        command = ["fewlabel", "evaluate", run, written(Path(folder) / "test.csv", test), "--json"]
        environment = os.environ | {"FEWLABEL_CACHE": str(run.parent / "scoring")}
        scored = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    show(f"fewlabel, {run.name}", result["seconds"], scored["accuracy"], scored["balanced_accuracy"], scored["count"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ours", type=Path, nargs="*", default=[], metavar="RUN")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--test-images", type=int, help="score on a fixed random subset of this size")
    parser.add_argument("--backbones", choices=BACKBONES, nargs="+", default=list(BACKBONES), help="the peer's")
    options = parser.parse_args()
    test = scored_images(options.data, options.test_images)
    for run in options.ours:
        ours(run, test)
    for seed in options.seeds:
        autogluon(options, seed, test)


if __name__ == "__main__":
    main()
