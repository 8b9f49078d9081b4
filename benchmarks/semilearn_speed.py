"""Steps a second of FixMatch with WRN-28-2 from scratch, against semilearn, data loading included.

Each set-up runs in a fresh process, since ours changes how the allocator behaves. Our threshold is moved at each step
so that the asked share of pseudo-labels is accepted; semilearn's work does not depend on that share.

python benchmarks/semilearn_speed.py --peer PEER fer2013/train
"""

import argparse
import subprocess
import sys
import time
from unittest import mock

import assembly
import numpy as np
import peer

from fewlabel.algorithms.step import Step
from fewlabel.networks.devices import find_engine
from fewlabel.networks.small import wide_resnet

WARM_UP = 2  # steps that are not timed
SET_UPS = {
    "semilearn as shipped": {"use_cat": True},
    "semilearn with use_cat off": {"use_cat": False},
    "fewlabel in float32": {"precision": "float32"},
    "fewlabel in bfloat16": {"precision": "bfloat16"},
}


def peer_step_ends(options, data, use_cat):
    """semilearn's own loop, network, loaders, optimiser and weight average."""
    peer.load(options.peer)
    from semilearn.core.hooks import Hook
    from semilearn.nets.wrn import wrn_28_2

    ends = []

    class Clock(Hook):
        def after_train_step(self, algorithm):
            ends.append(time.perf_counter())
            if len(ends) == WARM_UP + options.steps:
                algorithm.it = algorithm.num_train_iter

    # A longer run than is timed keeps its loaders working as they would in the middle of one.
    settings = {"use_cat": use_cat, "batch_size": options.batch_size, "num_train_iter": 1024}
    algorithm = peer.algorithm("fixmatch", lambda: wrn_28_2(num_classes=int(data[1].max()) + 1), *data, **settings)
    algorithm.register_hook(Clock(), None, "LOWEST")
    algorithm.train()
    return ends


def our_step_ends(options, data, precision):
    steps = WARM_UP + options.steps
    trainer = assembly.trainer(
        "fixmatch", wide_resnet(2), *data, precision=precision, batch_size=options.batch_size, steps=steps
    )
    method, targets, ends = trainer.method, Step.targets, []

    def targets_that_move_the_threshold(step, batch):
        output = targets(step, batch)
        threshold = float(output.logits.softmax(1).amax(1).quantile(1 - options.accepted))
        method.settings = method.settings.model_copy(update={"threshold": threshold})
        return output

    with mock.patch.object(Step, "targets", targets_that_move_the_threshold):
        for number in range(steps):
            trainer.step(number)
            ends.append(time.perf_counter())
    accepted = np.mean([point["accepted"] for point in trainer.history.points])
    assert abs(accepted - options.accepted) < 0.02, f"{accepted:.0%} were accepted"
    return ends


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder of class folders")
    parser.add_argument("--peer", required=True, help="the folder that semilearn is installed in")
    parser.add_argument("--size", type=int, default=48)
    parser.add_argument("--batch-size", type=int, default=16, help="labelled images; there are 7 unlabelled for each")
    parser.add_argument("--accepted", type=float, default=0.5, help="share of the pseudo-labels")
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--only", choices=SET_UPS, help="print just this set-up's seconds a step")
    options = parser.parse_args()
    if options.only:
        pixels, labels = peer.read_class_folders(options.folder, options.size, 400)
        run = peer_step_ends if options.only.startswith("semilearn") else our_step_ends
        ends = run(options, (pixels[::16], labels[::16], pixels), **SET_UPS[options.only])
        print(np.diff(ends)[WARM_UP - 1 :].mean())
        return
    print("| Set-up | Seconds a step | Speed |\n|---|---|---|")
    seconds = []
    for name in SET_UPS:
        if "bfloat16" not in name or find_engine("cpu").precision == "bfloat16":
            output = subprocess.check_output([sys.executable, *sys.argv, "--only", name], text=True)
            seconds.append(float(output.split()[-1]))
            print(f"| {name} | {seconds[-1]:.2f} | {seconds[0] / seconds[-1]:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
