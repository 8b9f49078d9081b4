"""Trains one network on the same views with our methods and with semilearn's, and compares the loss at each step.

Each side has its own copy of the network, its own optimiser and its own state, so an error would grow from step to
step. Where the two are known to differ, a second run removes that one cause, which must close the gap.

python benchmarks/semilearn_parity.py --peer PEER fer2013/train
"""

import argparse
import copy
import functools
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from unittest import mock

import assembly
import numpy as np
import peer
import torch
from torch import nn

from fewlabel.networks.small import tiny

STEPS, BATCH, SIDE, TOLERANCE = 12, 8, 32, 1e-4
RATE = 0.01  # at 0.03 the heavily weighted losses are chaotic, and magnify the last bit a thousandfold
RAMP = {"unsup_warm_up": 0.4, "uratio": 1}
MIXING = RAMP | {"T": 0.5, "mixup_manifold": False}
WEAK, TWO_WEAK, WEAK_AND_STRONG = (
    {"x_ulb_w": "weak"},
    {"x_ulb_w": "weak", "x_ulb_s": "weak"},
    {"x_ulb_w": "weak", "x_ulb_s": "strong"},
)
THREE_VIEWS = {"x_ulb_w": "weak", "x_ulb_s_0": "strong", "x_ulb_s_1": "strong"}


@dataclass(frozen=True)
class Case:
    name: str
    views: dict
    ours: dict = field(default_factory=dict)
    theirs: dict = field(default_factory=dict)
    batch_norm: bool = True
    ema_decay: float = 0.999
    adjust: Callable = lambda algorithm: None


def with_a_larger_probe(algorithm):
    """Even at our default the probe is a small difference of floats, which two codes round differently."""
    algorithm.vat_loss = functools.partial(algorithm.vat_loss, xi=0.05 * math.sqrt(3 * SIDE**2))


def like_the_original_comatch(algorithm):
    algorithm.model.mlp_proj[1] = nn.LeakyReLU(0.1)
    algorithm.epoch, algorithm.queue_batch = 1, algorithm.queue_batch - 1


# Thresholds and momenta are lowered on both sides, so that masks are mixed and state moves within a few steps.
CASES = [
    Case("supervised", {}),
    Case("pi-model", TWO_WEAK, theirs=RAMP | {"ulb_loss_ratio": 10}),
    Case("pseudo-label", WEAK, {"threshold": 0.4}, RAMP | {"p_cutoff": 0.4}),
    Case("mean-teacher", TWO_WEAK, theirs=RAMP | {"ulb_loss_ratio": 50}),
    Case("vat", WEAK, theirs=RAMP | {"ulb_loss_ratio": 0.3, "ent_loss_ratio": 0.06, "vat_eps": 6, "vat_embed": False}),
    Case("uda", WEAK_AND_STRONG, {"threshold": 0.4}, {"p_cutoff": 0.4, "T": 0.4, "tsa_schedule": "none"}),
    Case("mixmatch", TWO_WEAK, theirs=MIXING | {"ulb_loss_ratio": 100, "mixup_alpha": 0.5}),
    Case(
        "remixmatch",
        THREE_VIEWS,
        {"ramp": 0.4},
        MIXING | {"ulb_loss_ratio": 1.5, "mixup_alpha": 0.75, "kl_loss_ratio": 0.5, "rot_loss_ratio": 0.5},
    ),
    Case("fixmatch", WEAK_AND_STRONG, {"threshold": 0.4}, {"p_cutoff": 0.4}),
    Case("flexmatch", WEAK_AND_STRONG | {"idx_ulb": None}, {"threshold": 0.4}, {"p_cutoff": 0.4}),
    Case(
        "comatch",
        THREE_VIEWS,
        {"threshold": 0.4, "graph_threshold": 0.2, "second_view": "strong"},
        {
            "p_cutoff": 0.4,
            "contrast_p_cutoff": 0.2,
            "T": 0.2,
            "queue_batch": 5,
            "smoothing_alpha": 0.9,
            "da_len": 32,
            "proj_size": 64,
            "contrast_loss_ratio": 1,
        },
    ),
    Case(
        "freematch",
        WEAK_AND_STRONG,
        {"momentum": 0.7},
        {"ema_p": 0.7, "ent_loss_ratio": 0.01, "use_quantile": False, "clip_thresh": False},
    ),
    Case("softmatch", WEAK_AND_STRONG, {"momentum": 0.7}, {"ema_p": 0.7, "dist_uniform": True, "per_class": False}),
]
SEPARATE_BLOCKS = "semilearn runs labelled and unlabelled mixtures through batch norm apart", {"batch_norm": False}
#: The cause of each known difference, and the change to its case that removes it.
CAUSES = {
    "mean-teacher": ("our weight average warms up its decay", {"ema_decay": 0.1}),
    "vat": (
        "semilearn's probe (ξ = 1e-6) is below float32's resolution",
        {"adjust": with_a_larger_probe, "ours": {"probe_step": 0.05}},
    ),
    "uda": ("semilearn does not sharpen the targets", {"ours": {"threshold": 0.4, "temperature": 1}}),
    "mixmatch": SEPARATE_BLOCKS,
    "remixmatch": SEPARATE_BLOCKS,
    "comatch": (
        "semilearn's head has a plain ReLU, and smooths only from its second epoch",
        {"adjust": like_the_original_comatch},
    ),
}


class PeerNetwork(nn.Module):
    """A copy of our network with the interface that semilearn expects."""

    def __init__(self, network):
        super().__init__()
        self.tail, self.classifier = copy.deepcopy((network.tail, network.classifier))
        self.num_features = network.width

    def forward(self, x, only_feat=False, only_fc=False):
        if only_fc:
            return self.classifier(x)
        features = self.tail(x.contiguous(memory_format=torch.channels_last))
        return features if only_feat else {"logits": self.classifier(features), "feat": features}


def network_stages(batch_norm):
    """``tiny`` with a smooth activation: at a ReLU's kink, a difference in the last bit would change a gradient."""
    torch.manual_seed(0)
    stages = tiny()
    for stage in stages[:-1]:
        stage[1][1] = nn.SiLU()
        if not batch_norm:
            stage[1][0] = nn.GroupNorm(4, stage[0].out_channels)
    return stages


def peer_batch(case, trainer, number):
    """The very tensors that our step will see, under semilearn's names."""
    step, method = trainer.prepare(number), trainer.method
    batch = {"x_lb": step.labelled(method.weak).inputs, "y_lb": step.labels}
    for key, view in case.views.items():
        batch[key] = step.unlabelled(getattr(method, view)).inputs if view else torch.from_numpy(step.rows["pool"])
    if case.name == "remixmatch":
        batch["rot_v"] = turns = (torch.arange(BATCH) * 4 // BATCH - number) % 4
        batch["x_ulb_s_0_rot"] = torch.stack(
            [x.rot90(int(k), (1, 2)) for x, k in zip(batch["x_ulb_s_0"], turns, strict=True)]
        )
    return batch


def with_our_draws(step, images):
    """A context in which semilearn draws the mixing and the noise that our step does."""
    mixing, stack = step.random("mixing"), ExitStack()
    partners = torch.from_numpy(mixing.permutation(images))
    stack.enter_context(mock.patch("numpy.random.beta", mixing.beta))
    stack.enter_context(mock.patch("torch.randperm", return_value=partners))

    def noise(tensor):
        return torch.from_numpy(step.random("direction").standard_normal(tensor.shape, np.float32))

    stack.enter_context(mock.patch.object(torch.Tensor, "normal_", noise))
    return stack


def largest_gap(case, data):
    """The largest difference between the two losses, and the mean share of pseudo-labels accepted."""
    settings = {
        "steps": STEPS,
        "batch_size": BATCH,
        "passes": "joint",
        "learning_rate": RATE,
        "ema_decay": case.ema_decay,
    }
    ours = assembly.trainer(case.name, network_stages(case.batch_norm), *data, own=case.ours, **settings)
    with torch.no_grad():
        for network in (ours.network, ours.average.network):
            network.classifier.weight.mul_(8)  # so that confidences spread
    options = {"num_train_iter": STEPS, "batch_size": BATCH, "lr": RATE, "ema_m": case.ema_decay} | case.theirs
    theirs = peer.algorithm(case.name.replace("-", ""), lambda: PeerNetwork(ours.network), *data, **options)
    for head, our_head in [("mlp_proj", "project.layers"), ("rot_classifier", "rotation.head")]:
        if hasattr(theirs.model, head):
            getattr(theirs.model, head).load_state_dict(ours.method.get_submodule(our_head).state_dict())
    theirs.epoch = 0
    case.adjust(theirs)
    theirs.model.train()
    theirs.call_hook("before_run")
    gaps = []
    for theirs.it in range(STEPS):
        with with_our_draws(ours.prepare(theirs.it), BATCH * (1 + len(case.views))):
            theirs.out_dict, theirs.log_dict = theirs.train_step(**peer_batch(case, ours, theirs.it))
        theirs.call_hook("after_train_step")
        ours.step(theirs.it)
        gaps.append(abs(ours.history.points[-1]["loss"] - theirs.out_dict["loss"].item()))
    return max(gaps), np.mean([point.get("accepted", 1) for point in ours.history.points])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder of class folders")
    parser.add_argument("--peer", required=True, help="the folder that semilearn is installed in")
    options = parser.parse_args()
    peer.load(options.peer)
    pixels, labels = peer.read_class_folders(options.folder, SIDE, 32)
    data = pixels[::4], labels[::4], pixels[: 3 * 7 * BATCH]  # whole batches, so that none holds an image twice
    print("| Method | Accepted | Largest difference | Cause | With the cause removed |\n|---|---|---|---|---|")
    unexplained = []
    for case in CASES:
        gap, accepted = largest_gap(case, data)
        cause, change = CAUSES.get(case.name, ("", None))
        remaining = largest_gap(replace(case, **change), data)[0] if change else gap
        print(f"| `{case.name}` | {accepted:.0%} | {gap:.0e} | {cause} | {f'{remaining:.0e}' if change else ''} |")
        unexplained += [case.name] * (not remaining <= TOLERANCE)
    if unexplained:
        raise SystemExit(f"Unexplained differences: {', '.join(unexplained)}")


if __name__ == "__main__":
    main()
