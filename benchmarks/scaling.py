"""How `fewlabel check` and `fewlabel train --tune head` grow from 30,000 to 300,000 images, each from an empty cache.

    python benchmarks/scaling.py scratch-folder

The folder is filled with small generated JPEG files, once. Memory is the peak apart from mapped files (Linux only).
"""

import argparse
import tempfile
from pathlib import Path

from measuring import FEWLABEL, SIDE, make_images, measure

PER_FOLDER = 10_000
STEPS = 700  # of 448 pool images each, so that every one of 300,000 is drawn and embedded


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[30_000, 300_000])
    parser.add_argument("--commands", nargs="*", default=["check", "train"], choices=["check", "train"])
    parser.add_argument("--backbone", default="tiny")
    options = parser.parse_args()

    labelled, test = make_images(options.folder / "labelled", 500, 0), make_images(options.folder / "test", 3000, 1)
    pools = [
        make_images(options.folder / f"pool{n}", PER_FOLDER, 2 + n) for n in range(max(options.counts) // PER_FOLDER)
    ]
    for command in options.commands:
        first = None
        for count in options.counts:
            arguments = [command, labelled, "--test", test]
            arguments += [part for pool in pools[: count // PER_FOLDER] for part in ("--unlabelled", pool)]
            if command == "train":
                arguments += ["--tune", "head", "--backbone", options.backbone, "--size", SIDE, "--steps", STEPS]
                arguments += ["--method", "fixmatch", "--set", f"pool_limit={count}"]
            with tempfile.TemporaryDirectory() as scratch:
                out = ["--out", f"{scratch}/run"] if command == "train" else []
                seconds, peak, _ = measure([*FEWLABEL, *arguments, *out], f"{scratch}/cache")
            first = first or seconds
            print(f"{command} {count:9,} images {seconds:7.1f} s {seconds / first:5.1f}x {peak:5.2f} GB", flush=True)


if __name__ == "__main__":
    main()
