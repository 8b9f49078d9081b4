"""The work that test_ranks.py has two ranks do. Each writes what it saw into the folder that it is given."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from methods import toys
from shapes import QUICK, shapes

import fewlabel
from fewlabel.algorithms.registry import METHODS
from fewlabel.errors import FewlabelError
from fewlabel.networks.trunk import Trunk
from fewlabel.runtime import distributed
from fewlabel.training.loop import fit

# Batches of 5 do not divide by two, and those of 2 are too small to share.
CASES = {
    **{name: (name, "scratch", {}) for name in METHODS},
    **{f"{name} joint": (name, "scratch", {"passes": "joint"}) for name in ("fixmatch", "comatch", "unmixmatch")},
    **{f"{name} {tune}": (name, tune, {}) for name in ("vat", "remixmatch", "ccssl") for tune in ("last:1", "head")},
    "ctaugment": ("fixmatch", "scratch", {"strong_view": "ctaugment"}),
    "tiny batch": ("vat", "scratch", {"batch_size": 2}),
}


def state(name, tune, settings, checkpoint=None):
    """All that a training leaves behind."""
    usual = {"batch_norm": False, "sure": True, "batch_size": 5, "pool": 12, "learning_rate": 0.003}
    if name == "vat":  # its usual probe is so small that it magnifies how kernels round for each batch size
        usual["probe_step"] = 0.05
    network, method, *rest = toys.parts(name, tune, **usual | settings)
    average, history = fit(network, method, *rest, checkpoint)
    return network.state_dict(), method.state_dict(), average.state_dict(), [point["loss"] for point in history.points]


def interrupted_and_resumed(folder, team):
    arguments = "flexmatch", "scratch", {"batch_norm": True, "dropout": 0.2}
    try:
        with nullcontext() if team.first else toys.signal_in_step(3):
            state(*arguments, folder / "state")
    except KeyboardInterrupt:
        return state(*arguments, folder / "state"), state(*arguments)
    return None


def rows_through(module_class, work):
    """The result of ``work``, and the batches that it sent through modules of that class."""
    with mock.patch.object(module_class, "forward", autospec=True, side_effect=module_class.forward) as forward:
        result = work()
    return result, [call.args[1] for call in forward.call_args_list]


def refusal(work):
    try:
        work()
    except FewlabelError as error:
        return str(error)
    return None


def train(out, count=11, **settings):
    options = {"labels_per_class": 4, "method": "fixmatch", "test": shapes(7, 1)} | QUICK | settings
    return fewlabel.train(shapes(count), out=out, **options)


def main(folder):
    seen = {}
    with distributed.joined() as team:
        os.environ["FEWLABEL_CACHE"] = str(folder / "cache")
        seen["states"] = {title: state(*case) for title, case in CASES.items()}
        seen["resumed"] = interrupted_and_resumed(folder, team)
        _, batches = rows_through(torch.nn.Dropout, lambda: state("supervised", "scratch", {"steps": 1}))
        seen["rows trained"] = len(batches[0])
        cached = toys.parts("fixmatch", "head")[2].cache.view()
        _, seen["embedded"] = rows_through(Trunk, lambda: cached.fill(toys.pictures(301, 9)))
        seen["embeddings"] = cached.read(toys.pictures(301, 9).hashes)

    seen["result"] = train(folder / "run")
    seen["again"] = train(folder / "run")
    seen["planned"] = train(folder / "timed", steps=None, minutes=0.05, tune="head", method=None)
    images = np.concatenate([shapes(100, 2)[0], shapes(1, 3)[0][:1]])
    seen["rows"], seen["predicted"] = rows_through(Trunk, lambda: fewlabel.predict(folder / "run", images))
    fewlabel.predict(folder / "run", images, out=folder / "predictions.csv")
    seen["refusals"] = [
        refusal(lambda: train(folder / "run", seed=1)),
        refusal(lambda: train(folder / "unlike", count=11 + team.rank)),
        refusal(lambda: fewlabel.grow(shapes(4), unlabelled=images, out=folder / "grown")),
    ]
    torch.save(seen, folder / f"{team.rank}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
