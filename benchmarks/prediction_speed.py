"""`fewlabel predict` on one image, start-up included, and its memory on 10,000 and 100,000.

    python benchmarks/prediction_speed.py scratch-folder

The folder keeps the generated images and the barely trained models, which only the first run has to make.
"""

import argparse
import statistics
from pathlib import Path

from measuring import FEWLABEL, make_images, measure

MODELS = {
    "compact": ["--backbone=compact", "--tune=scratch", "--size=48"],
    "CLIP B/32 at 128": ["--backbone=vit_base_patch32_clip_224.openai", "--tune=head", "--size=128"],
    "CLIP B/16 at 160": ["--backbone=vit_base_patch16_clip_224.openai", "--tune=last:4", "--size=160"],
    "tiny": ["--backbone=tiny", "--tune=scratch", "--size=16"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--counts", type=int, nargs="*", default=[10_000, 100_000], help="of images, for the memory")
    parser.add_argument("--prepare", action="store_true", help="only make the images and models")
    options = parser.parse_args()

    def fewlabel(*arguments):
        return measure([*FEWLABEL, *arguments], options.folder / "cache")

    def predict(model, images):
        return fewlabel("predict", model, images, "--out", options.folder / "predictions.csv")

    labelled, models = make_images(options.folder / "few", 15, 0), {}
    for number, (name, recipe) in enumerate(MODELS.items()):
        models[name] = exported, run = options.folder / f"model{number}.onnx", options.folder / f"model{number}"
        if not exported.exists():
            fewlabel("train", labelled, *recipe, "--method=supervised", "--steps=1", "--batch-size=2", "--out", run)
            fewlabel("export", run, "--out", exported)
    pools = [make_images(options.folder / f"many{count}", count, 1) for count in options.counts]
    if options.prepare:
        return

    image, smallest = labelled / "class0" / "0.jpg", models.pop("tiny")[0]
    print("| Model | Exported, median of 5 | Run folder |\n|---|---|---|")
    for name, (exported, run) in models.items():
        seconds = statistics.median(predict(exported, image).seconds for _ in range(5))
        megabytes = exported.stat().st_size / 1e6
        print(f"| {name}, {megabytes:.0f} MB | {seconds:.2f} s | {predict(run, image).seconds:.1f} s |", flush=True)
    for count, pool in zip(options.counts, pools, strict=True):
        print("{:,} images with the exported tiny network: {:.1f} s, {:.3f} GB".format(count, *predict(smallest, pool)))


if __name__ == "__main__":
    main()
