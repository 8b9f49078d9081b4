"""Seconds for a training step from scratch against semilearn, data loading included, as Markdown tables.

Both start from the same weights, on generated images, with 7 unlabelled images for each labelled one where the method
is published so. Each side runs in a process of its own, since ours changes how the allocator behaves.

python benchmarks/semilearn_speed.py --peer PEER                  FixMatch on WRN-28-2 and ResNet-50
python benchmarks/semilearn_speed.py --peer PEER --table methods  the other methods on WRN-28-2
python benchmarks/semilearn_speed.py --peer PEER --device cuda    FixMatch on a GPU
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context, set_start_method
from unittest import mock

import assembly
import numpy as np
import peer
import torch
import torch.nn.functional as F
from semilearn_parity import CASES
from torch.utils.flop_counter import FlopCounterMode

from fewlabel.algorithms.step import Step
from fewlabel.networks.backbones import build_stages, describe
from fewlabel.networks.devices import find_engine
from fewlabel.runtime.process import keep_heap
from fewlabel.training.history import History
from fewlabel.training.passes import SETTLED

CLASSES, POOL, LABELLED = 10, 20_000, 250
RUN = 1024  # steps, of which a few from the middle are timed
METHODS = {case.name: case for case in CASES}
SHIPPED = {"amp": False, "use_cat": True, "num_workers": 1}


@cache
def data(size):
    coarse = torch.rand(POOL, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    pixels = F.interpolate(255 * coarse, size, mode="bilinear").byte().permute(0, 2, 3, 1).contiguous().numpy()
    return pixels[:LABELLED], np.arange(LABELLED) % CLASSES, pixels


def stages(network, size):
    return build_stages(describe(network, size, size))


def peer_network(network, size):
    """semilearn's own class with our weights. Its WRN has one tensor more, a bias that batch norm removes."""
    from semilearn.nets import resnet50, wrn_28_2

    theirs = (resnet50 if network == "resnet50" else wrn_28_2)(num_classes=CLASSES)
    weights = [w for name, w in theirs.named_parameters() if name != "conv1.bias" and "classifier" not in name]
    for weight, ours in zip(weights, torch.nn.Sequential(*stages(network, size)).parameters(), strict=True):
        weight.data.copy_(ours.view_as(weight))
    return theirs


def peer_seconds(options, method, network, set_up):
    """semilearn's own loop, loaders, optimiser and weight average."""
    peer.load(options.peer, options.device)
    from semilearn.core.hooks import Hook

    set_start_method(None, force=True)  # its loaders take the system's default, not this process's
    # Its workers deliver in rounds, and have the first one ready early.
    a_round = 2 * set_up["num_workers"]
    warm_up, steps = (2, options.steps) if options.device == "cpu" else (a_round + 2, max(12, 3 * a_round))
    ends = []

    class Clock(Hook):
        def after_train_step(self, algorithm):
            torch.get_device_module(options.device).synchronize()
            ends.append(time.perf_counter())
            if len(ends) == warm_up + steps:
                algorithm.it = algorithm.num_train_iter

    settings = METHODS[method].theirs | set_up | {"batch_size": options.batch_size, "num_train_iter": RUN}
    built = peer.algorithm(
        method.replace("-", ""), lambda: peer_network(network, options.size), *data(options.size), **settings
    )
    built.model.to(options.device)
    built.ema_model.to(options.device)
    built.register_hook(Clock(), None, "LOWEST")
    built.train()
    return (ends[-1] - ends[warm_up - 1]) / steps


def accepting(share):
    """The targets are computed, and then made sure for that share of the rows and flat for the rest.

    So every rule for thresholds accepts just that share. semilearn's work does not depend on it.
    """
    targets = Step.targets

    def replaced(step, batch):
        output = targets(step, batch)
        rows = torch.arange(len(output.logits), device=output.logits.device)
        return output._replace(logits=20.0 * F.one_hot(rows % CLASSES, CLASSES) * (rows < share * len(rows))[:, None])

    return mock.patch.object(Step, "targets", replaced)


def our_seconds(options, method, network, share, run=RUN):
    """The seconds for a step, and for the steps before the timed ones."""
    keep_heap()  # as the command does
    own = METHODS[method].ours | ({"threshold_warmup": False} if method == "flexmatch" else {})
    settings = {"device": options.device, "precision": options.dtype, "batch_size": options.batch_size, "steps": run}
    trainer = assembly.trainer(method, stages(network, options.size), *data(options.size), own=own, **settings)
    warm_up, steps = (2, options.steps) if options.device == "cpu" else (64, 320)
    times = [time.perf_counter()]
    with accepting(share):
        for first, count in [(SETTLED, warm_up), (SETTLED + warm_up, steps)]:
            trainer.history = History(50 * count, trainer.method.task.classes, trainer.method.task.pool)  # one point
            for number in range(first, first + count):
                trainer.step(number)
            trainer.network.engine.wait()
            times.append(time.perf_counter())
    if method in ("fixmatch", "flexmatch", "freematch", "uda"):
        accepted = trainer.history.points[-1]["accepted"]
        assert abs(accepted - share) < 0.02, f"{accepted:.0%} were accepted"
    return (times[2] - times[1]) / steps, times[1] - times[0]


def peak(options):
    """FLOP/s of a large matrix product, in the precision that we train in."""
    engine = find_engine(options.device, options.dtype)
    side = 2048 if options.device == "cpu" else 8192
    matrix, seconds = torch.randn(side, side, device=engine.device, dtype=engine.dtype), []
    for _ in range(8):
        engine.wait()
        start = time.perf_counter()
        matrix @ matrix
        engine.wait()
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds), str(engine.dtype).removeprefix("torch.")


def step_operations(options, network, share):
    """Of plain convolutions, for the images that our FixMatch runs. A backward pass counts as two forward ones."""
    tail = torch.nn.Sequential(*stages(network, options.size)).eval()
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        tail(torch.zeros(1, 3, options.size, options.size))
    return counter.get_total_flops() * options.batch_size * (7 + 3 * (1 + 7 * share))


def peer_set_ups(options, theirs, network):
    """Try semilearn as shipped, and then each change to the fastest set-up so far. Returns those two's seconds."""
    cores = os.cpu_count()
    changes = [{"use_cat": False}, {"num_workers": 0}]
    if options.device != "cpu":
        workers = [{"num_workers": max(1, cores * quarters // 4)} for quarters in (2, 1, 3)]
        changes = [workers[0], {"amp": True}, {"use_cat": False}, *workers[1:]]
    best, tried = SHIPPED, []
    for change in [{}, *changes]:
        tried.append(theirs(peer_seconds, "fixmatch", network, set_up := best | change))
        words = " ".join(f"{key}={value}" for key, value in set_up.items()) if change else "as shipped"
        print(f"| {network} | semilearn, {words} | {1000 * tried[-1]:,.1f} | | | |", flush=True)
        best = set_up if tried[-1] == min(tried) else best
    return tried[0], min(tried)


def fixmatch_table(options, theirs, ours):
    print("| Network | Set-up | ms a step | Against as shipped | Against the fastest | GFLOP/s |\n" + "|---" * 6 + "|")
    for network in options.networks:
        shipped, fastest = peer_set_ups(options, theirs, network)
        on_cpu = options.device == "cpu"
        for share, run in [(0.5, RUN), (0.9, RUN), *[(0.5, 2**20)] * options.long]:
            seconds, start = ours(our_seconds, "fixmatch", network, share, run)
            rate = step_operations(options, network, share if on_cpu else 1) / seconds
            words = f"{share:.0%} accepted" + ("" if run == RUN else f", a long run ({start:.0f} s to compile)")
            ratios = f"{shipped / seconds:.1f}x | {fastest / seconds:.1f}x"
            print(
                f"| {network} | fewlabel, {words} | {1000 * seconds:,.1f} | {ratios} | {rate / 1e9:,.0f} |", flush=True
            )
    rate, precision = ours(peak)
    print(f"\nA large matrix product in {precision} runs at {rate / 1e9:,.0f} GFLOP/s.")


def methods_table(options, theirs, ours):
    print("| Method | semilearn as shipped, ms a step | fewlabel | Ratio | With 90% accepted |\n" + "|---" * 5 + "|")
    ratios = []
    for method in options.methods:
        shipped = theirs(peer_seconds, method, "wrn-28-2", SHIPPED)
        half = most = ours(our_seconds, method, "wrn-28-2", 0.5)[0]
        if method in ("uda", "flexmatch", "freematch"):  # the others skip nothing
            most = ours(our_seconds, method, "wrn-28-2", 0.9)[0]
        ratios.append((shipped / half, shipped / most))
        times = f"{1000 * shipped:,.0f} | {1000 * half:,.0f}"
        print(f"| `{method}` | {times} | {ratios[-1][0]:.1f}x | {ratios[-1][1]:.1f}x |", flush=True)
    print("| Geometric mean | | | {:.1f}x | {:.1f}x |".format(*np.exp(np.log(ratios).mean(0))))


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", required=True, help="the folder that semilearn is installed in")
    parser.add_argument("--table", choices=["fixmatch", "methods"], default="fixmatch")
    parser.add_argument("--networks", nargs="+", choices=["wrn-28-2", "resnet50"], default=["wrn-28-2", "resnet50"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[m for m in METHODS if m != "fixmatch"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["auto", "float32", "bfloat16"], default="auto", help="ours")
    parser.add_argument("--size", type=int, default=32)
    parser.add_argument("--batch-size", type=int, help="labelled images: 16 on a CPU and 64 on a GPU")
    parser.add_argument("--steps", type=int, default=4, help="that are timed on a CPU")
    parser.add_argument("--long", action="store_true", help="on a GPU, also a run long enough to be compiled")
    options = parser.parse_args(arguments)
    if options.long and options.device == "cpu":
        parser.error("--long needs --device cuda")
    options.batch_size = options.batch_size or (16 if options.device == "cpu" else 64)
    return options


def main():
    options = parse()
    spawn = get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as theirs, ProcessPoolExecutor(1, spawn) as ours:
        sides = [lambda work, *given, side=side: side.submit(work, options, *given).result() for side in (theirs, ours)]
        for started in [side.submit(int) for side in (theirs, ours)]:
            started.result()
        (fixmatch_table if options.table == "fixmatch" else methods_table)(options, *sides)


if __name__ == "__main__":
    main()
