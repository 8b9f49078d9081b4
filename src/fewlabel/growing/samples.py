"""Uniform samples of the pool, and how to recognise one when its answers come back.

A sample is the start of an order that depends only on a seed and on each image's name within the pool. So the answers
alone reveal which images were passed over, and whether they were drawn from this pool at all.
"""

import os
import re

import numpy as np

from fewlabel.growing.task import Task
from fewlabel.runtime.progress import say
from fewlabel.runtime.seeds import derive_seed

TOKEN = re.compile(r"(sample|random)-(\d+)-of-(\d+)")
"""Stored answers of the second kind were ordered by their pixels, and are recognised at the side that they had."""
_SIZE_TOLERANCE = 0.05


def draw_sample(task: Task, count: int, seed: int) -> tuple[np.ndarray, str]:
    """Rows of the pool, and the token that marks their answers."""
    places = _places(task, "sample", seed)[~task.is_labelled]
    return np.argsort(places)[:count], f"sample-{seed}-of-{task.from_pool.sum()}"


def find_sample(task: Task) -> np.ndarray:
    """Which of ``task.images`` were drawn for a uniform sample of this pool, whether they got a class or not.

    Stopping early skips nothing. Of a sample from another pool, most images here would seem to have been skipped.
    """
    tokens, drawn = task.images.sampled, np.zeros(len(task.images), bool)
    orders: dict[tuple[str, int], list[str]] = {}
    matches = [match for token in set(tokens) if (match := TOKEN.fullmatch(token))]
    for match in matches:
        if abs(task.from_pool.sum() - int(match[3])) <= _SIZE_TOLERANCE * int(match[3]):
            orders.setdefault((match[1], int(match[2])), []).append(match[0])
    for (kind, seed), names in orders.items():
        members, places = np.isin(tokens, names), _places(task, kind, seed)
        passed_over = ~task.is_labelled & ~members & (places < places[members].max())
        if passed_over.sum() <= members.sum():
            drawn |= members | passed_over
    if matches and not drawn.any():
        say("The answers to a random sample do not fit this pool, so they train the model but cannot vouch for it.")
    return drawn


def _places(task: Task, kind: str, seed: int) -> np.ndarray:
    keys = task.images.keys
    start = len(os.path.dirname(os.path.commonprefix(keys[task.from_pool].tolist())))  # noqa: PTH120, RUF071
    names = task.images.hashes.tolist() if kind == "random" else [key[start:].replace("\\", "/") for key in keys]
    return np.array([derive_seed(seed, "pool sample", name) for name in names], np.int64)
