"""The CPU's best rate for large matrix products, in each precision that it has: the ceiling for any network.

python benchmarks/matrix_peak.py
"""

import timeit

import torch

from fewlabel.networks.devices import fast_precisions, find_engine
from fewlabel.networks.int8 import Int8Linear

ROWS, WIDTH = 1024, 2048


def product(precision):
    if precision != "int8":
        left, right = (torch.randn(rows, WIDTH, dtype=getattr(torch, precision)) for rows in (ROWS, WIDTH))
        return lambda: left @ right.T
    levels = torch.randint(0, 256, (ROWS, WIDTH), dtype=torch.uint8)
    layer = Int8Linear(torch.nn.Linear(WIDTH, WIDTH).requires_grad_(False), levels.float())
    return lambda: layer.product(levels)


if __name__ == "__main__":
    for precision in fast_precisions(find_engine("cpu").device):
        seconds = min(timeit.repeat(product(precision), number=1, repeat=20))
        print(f"{precision:9} {2 * ROWS * WIDTH**2 / seconds / 1e9:6.0f} GFLOP/s on {torch.get_num_threads()} threads")
