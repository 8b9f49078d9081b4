"""Indexing and decoding a folder of class folders, against torchvision's ImageFolder with two workers.

    python benchmarks/reading.py fer2013/train --side 48
    python benchmarks/reading.py photographs --side 224 --make-photographs 96

Both sides list the folder and bring every image to side x side RGB bytes. Ours also writes them to its store, and
"with checks" adds all that `fewlabel check` does. The files are in the operating system's cache for both.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from fewlabel.data.listing import Sources, list_sources
from fewlabel.data.pixels.store import Store
from fewlabel.data.readers.sources import open_source
from fewlabel.data.settings import DataSettings


def make_photographs(folder, count):
    """12-megapixel JPEG files with detail at every scale, which come to about 3 MB each, as a phone's do."""
    rng = np.random.default_rng(0)
    grain = rng.normal(0, 5, (3000, 4000, 1)).astype(np.int16)
    for number in range(count):
        path = folder / f"class{number % 2}" / f"{number}.jpg"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            scene = Image.fromarray(rng.integers(30, 220, (60, 80, 3), np.uint8)).resize((4000, 3000))
            Image.fromarray((np.asarray(scene) + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)


def timed(read, *arguments):
    start = time.perf_counter()
    count = read(*arguments)
    return time.perf_counter() - start, count


def time_image_folder(folder, side):
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    def read():
        to_bytes = transforms.Compose([transforms.Resize((side, side)), transforms.PILToTensor()])
        images = datasets.ImageFolder(folder, to_bytes)
        loader = DataLoader(images, min(256, len(images) // 16), num_workers=2, multiprocessing_context="fork")
        return sum(len(pixels) for pixels, _ in loader)

    return timed(read)


def index_and_decode(folder, side):
    found = open_source(folder, DataSettings(), labels_needed=True)
    return len(Store(found.packs, side, faces=False).add(found.rows))


def with_checks(folder, side):
    listing = list_sources(Sources([folder]), DataSettings(), seed=0)
    listing.load(side)
    return listing.counts.labelled


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=48)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--make-photographs", type=int, default=0, metavar="N", help="first fill the folder with N")
    options = parser.parse_args()
    make_photographs(options.folder, options.make_photographs)

    seconds = {}

    def record(name, outcome):
        seconds.setdefault(name, []).append(outcome[0])
        return outcome[1]

    # ImageFolder gets a process of its own: after a fork, every page that the parent writes to costs a fault.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        for _ in range(options.repeats):
            count = record("ImageFolder", apart.submit(time_image_folder, options.folder, options.side).result())
            for name, read in ("fewlabel", index_and_decode), ("fewlabel with checks", with_checks):
                with tempfile.TemporaryDirectory() as cache:
                    os.environ["FEWLABEL_CACHE"] = cache
                    for title in name, f"{name}, again":
                        assert record(title, timed(read, options.folder, options.side)) == count

    medians = {name: statistics.median(values) for name, values in seconds.items()}
    print(f"{count:,} images to {options.side} px, median of {options.repeats}")
    for name, value in medians.items():
        other = name.removesuffix(", again") if name.endswith("again") else "ImageFolder"
        print(f"{name:30} {value:8.3f} s {count / value:10,.0f} images/s {medians[other] / value:7.1f}x {other}")


if __name__ == "__main__":
    main()
