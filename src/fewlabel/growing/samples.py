"""Random samples of the pool, and how to recognise one when its answers come back.

A sample is the start of an order that depends only on a seed and on each image's pixels. So the answers alone reveal
which images were passed over, and whether they were drawn from this pool at all.
"""

import re

import numpy as np

from fewlabel.draws import derive_seed
from fewlabel.growing.task import Task

_TOKEN = re.compile(r"random-(\d+)-of-(\d+)")
_SIZE_TOLERANCE = 0.05


def draw_sample(task: Task, count: int, seed: int) -> tuple[np.ndarray, str]:
    """Rows of the pool, and the token that marks their answers."""
    return np.argsort(_places(task.pool.hashes, seed))[:count], f"random-{seed}-of-{_original_size(task)}"


def find_sample(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Masks over ``task.images``: the answers to random samples of this pool, and the images that were skipped.

    Stopping early skips nothing. Of a sample from another pool, most images here would seem to have been skipped.
    """
    images = task.images
    answered, skipped = np.zeros(len(images), bool), np.zeros(len(images), bool)
    tokens = np.where(task.is_labelled, images.sampled, "")
    seeds = {
        token: int(match[1])
        for token in set(tokens)
        if (match := _TOKEN.fullmatch(token))
        and abs(_original_size(task) - int(match[2])) <= _SIZE_TOLERANCE * int(match[2])
    }
    for seed in set(seeds.values()):
        members = np.isin(tokens, [token for token in seeds if seeds[token] == seed])
        places = _places(images.hashes, seed)
        passed_over = ~task.is_labelled & (places < places[members].max())
        if passed_over.sum() <= members.sum():
            answered |= members
            skipped |= passed_over
    return answered, skipped


def _places(hashes: np.ndarray, seed: int) -> np.ndarray:
    return np.array([derive_seed(seed, "pool sample", key) for key in hashes.tolist()], np.int64)


def _original_size(task: Task) -> int:
    """The pool's size before answers took images out of it."""
    return len(task.pool) + int(((task.labelled.label_sources == "asked") | (task.labelled.sampled != "")).sum())
