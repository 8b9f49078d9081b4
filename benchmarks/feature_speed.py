"""A frozen backbone's features from files, against timm in float32 with a DataLoader: speed, and a probe's accuracy.

    python benchmarks/feature_speed.py fer2013/train --backbone vit_base_patch32_clip_224.openai --size 128

Give it class folders of a training split. Both sides read the same sample of the files, with the same weights and batch
size, each in a process of its own. Ours also fills its store and its feature cache. Loading is timed apart.
"""

import argparse
import multiprocessing
import os
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

DRAWS = 40


def ours(folder, backbone, size, dtype):
    import torch
    from PIL import Image
    from torch.utils.flop_counter import FlopCounterMode

    from fewlabel.data.inputs import load_labelled
    from fewlabel.data.settings import DataSettings
    from fewlabel.networks.backbones import build_stages, describe, pretrained_weights
    from fewlabel.networks.devices import find_engine
    from fewlabel.networks.feature_cache import FeatureCache, trunk_outputs
    from fewlabel.networks.trunk import Trunk
    from fewlabel.networks.tuning import find_tuning

    side = min(max(Image.open(next(folder.glob("*/*"))).size), size)
    architecture, weights = describe(backbone, size, side), pretrained_weights(backbone)
    start = time.perf_counter()
    trunk = Trunk(
        architecture, find_tuning("head").cut(build_stages(architecture, weights))[0], find_engine("cpu", dtype)
    )
    trunk(torch.zeros(1, 3, side, side))
    loaded = time.perf_counter()
    images = load_labelled(folder, sorted(path.name for path in folder.iterdir()), DataSettings(), side)
    features = torch.cat(list(trunk_outputs(trunk, FeatureCache(trunk), images, 4096))).float().numpy()
    seconds = time.perf_counter() - loaded
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        trunk.blank_output()
    return {
        "name": f"fewlabel, {trunk.engine.precision}",
        "loading": loaded - start,
        "seconds": seconds,
        "features": dict(zip((Path(key).name for key in images.keys), features, strict=True)),
        "operations": counter.get_total_flops(),
        "batch": trunk.batch,
    }


def peer(folder, backbone, size, batch):
    import timm
    import torch
    from torch.utils.data import DataLoader
    from torch.utils.flop_counter import FlopCounterMode
    from torchvision.datasets import ImageFolder

    from fewlabel.networks.backbones import describe, pretrained_weights

    described, file = describe(backbone, size, size), {"file": str(pretrained_weights(backbone)), "custom_load": False}
    start = time.perf_counter()
    model = timm.create_model(described.name, True, pretrained_cfg_overlay=file, num_classes=0, **described.arguments)
    model.eval().requires_grad_(False)(torch.zeros(batch, 3, size, size))
    loaded = time.perf_counter()
    transform = timm.data.create_transform(
        size, interpolation="bicubic", mean=described.mean, std=described.std, crop_pct=1.0, crop_mode="squash"
    )
    images = ImageFolder(folder, transform)
    with torch.inference_mode():
        loader = DataLoader(images, batch, num_workers=1, multiprocessing_context="fork")
        features = torch.cat([model(pixels) for pixels, _ in loader]).numpy()
    seconds = time.perf_counter() - loaded
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        model(torch.zeros(1, 3, size, size))
    return {
        "name": "timm, float32",
        "loading": loaded - start,
        "seconds": seconds,
        "features": dict(zip((Path(path).name for path, _ in images.samples), features, strict=True)),
        "operations": counter.get_total_flops(),
    }


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def right_shares(features, labels, known):
    """For each image, how often a ridge probe on ``known`` other images gets it right."""
    from sklearn.linear_model import RidgeClassifier

    features = (features - features.mean(0)) / features.std(0)
    right = np.full((DRAWS, len(labels)), np.nan)
    for draw in range(DRAWS):
        train, rest = np.split(np.random.default_rng(draw).permutation(len(labels)), [known])
        probe = RidgeClassifier(alpha=features.shape[1]).fit(features[train], labels[train])
        right[draw, rest] = probe.predict(features[rest]) == labels[rest]
    return 100 * np.nanmean(right, 0)


def compare(results, labels):
    names = sorted(set.intersection(*(set(result["features"]) for result in results)))
    theirs, mine = (np.stack([result["features"][name] for name in names]) for result in results)
    centred = [(each - theirs.mean(0)) for each in (theirs, mine)]
    cosine = np.prod(centred, 0).sum(1) / np.linalg.norm(centred, axis=2).prod(0)
    print(f"Cosine of the centred features: {cosine.mean():.4f}")
    for known in (count for count in (175, 700, 1750) if count <= 0.6 * len(names)):
        before, after = (right_shares(each, np.array([labels[n] for n in names]), known) for each in (theirs, mine))
        print(
            f"Probe on {known:,} labels, {DRAWS} draws: timm {before.mean():.2f}%, fewlabel {after.mean():.2f}%, "
            f"difference {(after - before).mean():+.2f} ± {(after - before).std() / len(names) ** 0.5:.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone", default="vit_base_patch32_clip_224.openai")
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--dtype", default="auto")
    options = parser.parse_args()

    files, labels = sorted(options.folder.glob("*/*")), {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEWLABEL_CACHE"], sample = f"{scratch}/cache", Path(scratch, "sample")
        for number in np.random.default_rng(0).permutation(len(files))[: options.count]:
            name, label = f"{number}{files[number].suffix}", files[number].parent.name
            (sample / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(files[number], sample / label / name)
            labels[name] = label
        mine = apart(ours, sample, options.backbone, options.size, options.dtype)
        theirs = apart(peer, sample, options.backbone, options.size, mine["batch"])

    print(f"{options.backbone} at {options.size} px, {len(labels):,} files, batches of {mine['batch']}")
    for result in theirs, mine:
        rate = len(labels) / result["seconds"]
        print(
            f"{result['name']:20} {rate:7.1f} images/s {theirs['seconds'] / result['seconds']:5.2f}x "
            f"{rate * result['operations'] / 1e9:5.0f} GFLOP/s   loading {result['loading']:.1f} s"
        )
    compare([theirs, mine], labels)


if __name__ == "__main__":
    main()
