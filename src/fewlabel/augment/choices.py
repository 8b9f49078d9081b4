"""Turning uniform numbers into choices, and giving each image of a batch the operation chosen for it."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from fewlabel.runtime.transfer import to_device

#: Takes images and one row of values for each, and returns new images.
Operation = Callable[[Tensor, np.ndarray], Tensor]


def pick(uniforms: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """Whole numbers from 0 to ``count - 1``, all equally likely."""
    return np.minimum(uniforms * count, count - 1).astype(np.int64)


def between(uniforms: np.ndarray, low: float, high: float) -> np.ndarray:
    return low + (high - low) * uniforms


def identity(images: Tensor, _: np.ndarray) -> Tensor:
    return images


def apply_chosen(images: Tensor, operations: Sequence[Operation], chosen: np.ndarray, values: np.ndarray) -> Tensor:
    """Apply ``operations[chosen[i, k]]`` with ``values[i, k]`` to image i, for each k in turn.

    The batch is sorted by operation, so that each runs once a turn, on a slice.
    """
    place = np.arange(len(images))  # where each image now lies
    for turn in range(chosen.shape[1]):
        order = np.argsort(chosen[:, turn], kind="stable")
        grouped = images.index_select(0, to_device(place[order], images.device))
        ends = np.bincount(chosen[:, turn], minlength=len(operations)).cumsum().tolist()
        sorted_values = values[order, turn]
        images = torch.cat(
            [
                operation(grouped[start:end], sorted_values[start:end])
                for operation, start, end in zip(operations, [0, *ends], ends, strict=False)
                if end > start
            ]
        )
        place = np.argsort(order)
    return images.index_select(0, to_device(place, images.device))
