"""The work that test_verbs.py has two ranks do."""

import sys
from pathlib import Path

import torch
from training.on_ranks import state

from fewlabel.runtime import distributed


def states():
    return [
        state(name, "scratch", {"device": "cuda", "launch": "graphs"}) for name in ("fixmatch", "vat", "remixmatch")
    ]


if __name__ == "__main__":
    torch.backends.cudnn.allow_tf32 = False
    if torch.cuda.device_count() < 2:  # NCCL refuses two ranks on one GPU
        torch.distributed.is_nccl_available = lambda: False
    with distributed.joined() as team:
        together = states()
    torch.save({"together": together, "alone": states()}, Path(sys.argv[1]) / f"{team.rank}.pt")
