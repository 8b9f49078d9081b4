"""Random draws as pure functions of a seed and a purpose, so that no generator state needs saving."""

import hashlib

import numpy as np


def derive_seed(*purpose: int | str | bytes) -> int:
    """A 63-bit seed that depends only on the arguments, such as ``(seed, "labelled batch", step)``."""
    return int.from_bytes(hashlib.blake2b(repr(purpose).encode(), digest_size=8).digest()) >> 1


def generator(*purpose: int | str | bytes) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*purpose))
