"""Strong views a second on one core, against semilearn's Pillow pipeline. Both end in normalised float tensors.

python benchmarks/augmentation_speed.py --peer PEER fer2013/train
"""

import argparse
import time

import numpy as np
import peer
import torch
from PIL import Image

from fewlabel.augment.views import Strong


def median_rates(runs, count, repeats):
    """Images a second of each run. They take turns, so that a busy moment cannot favour one."""
    seconds = np.empty((repeats, len(runs)))
    for repeat, which in np.ndindex(seconds.shape):
        start = time.perf_counter()
        runs[which]()
        seconds[repeat, which] = time.perf_counter() - start
    return count / np.median(seconds, axis=0)


def compare(pixels, repeats):
    view, pipeline, rng = Strong(mirror=True), peer.pipeline(pixels.shape[1], strong=True), np.random.default_rng(0)
    mean, deviation = 255 * torch.tensor([peer.MEAN, peer.DEVIATION]).repeat(1, pixels.shape[2])

    def ours():
        images = view(torch.from_numpy(pixels).permute(0, 3, 1, 2), rng.random((len(pixels), view.draws), np.float32))
        return images.permute(0, 2, 3, 1).flatten(2).float().sub_(mean).div_(deviation)

    def theirs():
        return torch.stack([pipeline(Image.fromarray(image)) for image in pixels])

    return median_rates([ours, theirs], len(pixels), repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder of class folders")
    parser.add_argument("--peer", required=True, help="the folder that semilearn is installed in")
    parser.add_argument("--batch", type=int, default=448, help="images a call; FixMatch's default is 448")
    options = parser.parse_args()
    peer.load(options.peer)
    torch.set_num_threads(1)
    print("| Side | fewlabel | semilearn | Ratio |\n|---|---|---|---|")
    for size, repeats in [(32, 15), (48, 15), (224, 3)]:
        pixels, _ = peer.read_class_folders(options.folder, size, options.batch // 2)
        ours, theirs = compare(np.random.default_rng(0).permutation(pixels)[: options.batch], repeats)
        print(f"| {size} px | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}x |")


if __name__ == "__main__":
    main()
