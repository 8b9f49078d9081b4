"""Losses and gradients against the slow formulas, over steps in which masks are mixed and state moves."""

import pytest
import torch
from methods import formulas, toys

from fewlabel.algorithms.registry import METHODS
from fewlabel.training.loop import Trainer

SHARES = {"shares": [0.6, 0.3, 0.1]}
ORIGINAL_ANCHOR = {"alignment": "window", "labelled_view": "strong", "mix_each_image": True}
CASES = [
    ("supervised", {}),
    ("supervised", {"labelled_view": "strong"}),
    ("pi-model", {}),
    ("pi-model", {"both_branches": True, "include_labelled": True, "ramp_shape": "gaussian"}),
    ("pseudo-label", {"threshold": 0.8}),
    ("pseudo-label", {"threshold": 0.8, "ramp_start": 0.3}),
    ("mean-teacher", {}),
    ("mean-teacher", {"include_labelled": True}),
    ("temporal-ensembling", {"pool": 5, "labelled": 6}),
    ("vat", {"probe_step": 0.05}),
    ("vat", {"probe_step": 0.05, "entropy_weight": 0, "power_iterations": 2}),
    ("vat", {"probe_step": 0.05, "tune": "head"}),
    *[("uda", {"annealing": schedule}) for schedule in ("none", "linear", "exp", "log")],
    ("fixmatch", {"threshold": 0.8}),
    ("fixmatch", {"threshold": 0.8, "tune": "head"}),
    ("flexmatch", {"pool": 7, "threshold": 0.9}),
    ("flexmatch", {"threshold_warmup": False}),
    ("freematch", {"momentum": 0.5}),
    ("freematch", {"momentum": 0.5, "threshold_follows": "quantile", "threshold_cap": 0.8, "fairness_weight": 1}),
    ("softmatch", {"momentum": 0.5}),
    ("softmatch", {"momentum": 0.5} | SHARES),
    ("softmatch", {"momentum": 0.5, "alignment": False}),
    ("self-training", SHARES),
    ("noisy-student", SHARES),
    ("noisy-student", {"own_share": 0.5}),
    ("mixmatch", {}),
    ("mixmatch", {"mix_each_image": True, "weak_views": 3}),
    ("remixmatch", {"momentum": 0.5, "ramp": 0.5, "labelled": 7}),
    ("remixmatch", ORIGINAL_ANCHOR | SHARES | {"strong_views": 3}),
    ("unmixmatch", {"momentum": 0.5}),
    ("unmixmatch", {"alignment": "none"}),
    ("comatch", {"threshold": 0.9, "bank_batches": 2, "alignment_window": 3}),
    ("comatch", {"threshold": 0.7, "bank_batches": 2, "second_view": "strong"} | SHARES),
    ("ccssl", {"threshold": 0.8, "push_threshold": 0.7}),
    ("ccssl", {"threshold": 0.8, "push_threshold": 0.7, "divide_by": "count"}),
]


def test_every_method_has_a_formula():
    assert {name for name, _ in CASES} == METHODS.keys()


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


@pytest.mark.parametrize(("passes", "batch_norm"), [("joint", True), ("split", False)])
@pytest.mark.parametrize(("name", "settings"), CASES, ids=str)
def test_loss_and_gradient_match_the_formula(name, settings, passes, batch_norm):
    """With batch norm, this also shows which views share a pass. Without it, the split pass must change nothing."""
    ratio = {"unlabelled_ratio": 3} if METHODS[name].uses_pool() else {}
    options = {"passes": passes, "batch_norm": batch_norm, "sure": True, "learning_rate": 0.003} | ratio | settings
    trainer = Trainer(*toys.parts(name, **options))
    method, formula, state, accepted = trainer.method, getattr(formulas, name.replace("-", "_")), {}, []
    weights = [*trainer.network.parameters(), *method.parameters()]
    for number in range(trainer.settings.steps):
        expected = formula(method.settings, method, formulas.Turn(trainer.prepare(number)), state)
        wanted = flat(torch.autograd.grad(expected, weights))
        trainer.step(number)
        got = flat(weight.grad for weight in weights)
        assert trainer.history.points[-1]["loss"] == pytest.approx(expected.item(), rel=1e-4, abs=1e-5)
        assert (got - wanted).norm() <= 1e-3 * wanted.norm() + 1e-6
        accepted.append(trainer.history.points[-1].get("accepted"))
    if "threshold" in type(method.settings).model_fields or name in ("freematch", "softmatch"):
        assert any(0 < share < 1 for share in accepted[1:]), "the masks were never mixed"
