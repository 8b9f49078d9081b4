"""What holds for every registered method, so that a new one is covered on arrival."""

from typing import Literal, get_args, get_origin

import pytest
import torch
from methods import toys

from fewlabel.algorithms.registry import METHODS
from fewlabel.errors import FewlabelError
from fewlabel.training.loop import Trainer, fit
from fewlabel.training.settings import TrainingSettings

every_method = pytest.mark.parametrize("name", METHODS)
every_mode = pytest.mark.parametrize("tune", toys.INPUTS)
#: Running statistics must move within a few steps, and thresholds must be within the toy's reach.
LIVELY = {"momentum": 0.5, "bank_batches": 2, "alignment_window": 4, "threshold": 0.97, "push_threshold": 0.7}


def fields(name):
    return METHODS[name].Settings.model_fields


def logits(name, tune, **settings):
    lively = {key: value for key, value in LIVELY.items() if key in fields(name)}
    if tune == "head" and "threshold" in lively:
        lively["threshold"] = 0.5
    pool = {"flexmatch": 90, "temporal-ensembling": 4}.get(name, 10)  # one's warm-up must last, the other must revisit
    return toys.unseen_logits(toys.trained(name, tune, sure=True, pool=pool, learning_rate=0.003, **lively | settings))


def other_values(key, field):
    if get_origin(field.annotation) is Literal:
        return [value for value in get_args(field.annotation) if value != field.default]
    if key == "ramp":
        return [0.9]  # half of a short ramp would end within the same step
    value = LIVELY.get(key, field.default)
    return [not value if field.annotation is bool else value + 1 if field.annotation is int else value / 2 or 0.4]


@every_method
@every_mode
def test_it_learns(name, tune):
    optimiser = {"learning_rate": 0.05} if tune == "head" else {"optimiser": "adam", "learning_rate": 0.005}
    assert toys.accuracy(toys.trained(name, tune, steps=40, batch_size=6, **optimiser)) >= 0.9


@every_method
def test_each_setting_has_an_effect(name):
    usual = logits(name, "scratch")
    assert torch.equal(usual, logits(name, "scratch"))
    for key, field in fields(name).items():
        for value in other_values(key, field):
            assert not torch.equal(logits(name, "scratch", **{key: value}), usual), f"{key}={value} changed nothing"


@every_method
@every_mode
def test_each_loss_term_reaches_the_classifier(name, tune):
    """The weight is doubled, not removed, since a pass that is skipped would show through batch norm alone."""
    usual = logits(name, tune)
    for key in (key for key in fields(name) if key.endswith("_weight")):
        doubled = logits(name, tune, **{key: 2 * fields(name)[key].default})
        assert (doubled - usual).abs().max() > 1e-6, f"{key} does not reach the classifier"


@pytest.mark.parametrize(("name", "key"), [("ccssl", "contrastive_weight"), ("remixmatch", "rotation_weight")])
def test_a_methods_heads_reach_the_classifier_under_a_strong_ridge(name, key):
    head = {"optimiser": "adam", "learning_rate": 1e-3, "head_rate": 10, "weight_decay": 8, "steps": 60}
    without, usual = (toys.unseen_logits(toys.trained(name, "head", **head | change)) for change in ({key: 0}, {}))
    assert (usual - without).std() > 0.01 * usual.std()


@pytest.mark.parametrize("name", ["remixmatch", "comatch", "softmatch", "unmixmatch", "self-training"])
def test_alignment_follows_the_shares_that_the_user_gives(name):
    def leaning(shares):
        return logits(name, "head", shares=shares).log_softmax(1).mean(0) @ torch.tensor([1.0, 0, -1])

    assert leaning([0.9, 0.05, 0.05]) > leaning([0.05, 0.05, 0.9])


@pytest.mark.parametrize(
    ("name", "tune", "settings"),
    [(name, tune, {}) for name in METHODS for tune in ("scratch", "head")]
    + [("remixmatch", "scratch", {"strong_view": "ctaugment", "alignment": "window"})],
)
def test_resume_is_exact(name, tune, settings, tmp_path):
    def run(checkpoint):
        parts = toys.parts(name, tune, sure=True, pool=10, dropout=0.2, steps=8, **settings)
        average, history = fit(*parts, checkpoint)
        return average.state_dict(), parts[1].state_dict(), history.points, history.pseudo_labels

    with toys.signal_in_step(3), pytest.raises(KeyboardInterrupt):
        run(tmp_path / "state")
    assert torch.load(tmp_path / "state")["done"] == 3
    torch.testing.assert_close(run(tmp_path / "state"), run(None), rtol=0, atol=0)


@every_method
@every_mode
@pytest.mark.parametrize("pool", [1, 3])
def test_one_label_a_class_and_a_pool_smaller_than_a_batch(name, tune, pool):
    trainer = toys.trained(name, tune, labelled=3, pool=pool, steps=3, batch_size=2 * pool, sure=True)
    assert toys.unseen_logits(trainer).isfinite().all()


@every_method
def test_bfloat16_gives_nearly_the_same_loss(name):
    full, short = (toys.trained(name, steps=2, precision=p).history.points[-1] for p in ("float32", "bfloat16"))
    assert short["loss"] == pytest.approx(full["loss"], rel=0.05)


@every_method
@pytest.mark.parametrize("passes", ["joint", "split"])
def test_only_the_papers_passes_move_batch_norms_statistics(name, passes):
    trainer = toys.trained(name, steps=1, passes=passes)
    expected = 2 if name == "unmixmatch" else 1
    assert trainer.network.tail[0][1].num_batches_tracked == expected
    assert not trainer.average.network.training


@every_method
def test_the_first_step_requests_every_view(name):
    """A plan learns from that step what to cache."""
    trainer = Trainer(*toys.parts(name, "head"))
    trainer.step(0)
    first = set(trainer.feed._tables)
    for number in range(1, 6):
        trainer.step(number)
    assert set(trainer.feed._tables) == first


@every_method
def test_settings_are_described_and_leave_the_runs_names_free(name):
    assert METHODS[name].summary
    assert all(field.description for field in fields(name).values())
    assert not fields(name).keys() & TrainingSettings.model_fields.keys()


def test_ctaugment_learns_its_scores_and_needs_pixels():
    method = toys.trained("fixmatch", strong_view="ctaugment").method
    assert 0 < method.ctaugment.scores[1:, :6].min() < 1
    assert method.strong.scores == method.ctaugment.scores.numpy().tobytes()
    assert method.strong.cutout
    assert not toys.trained("remixmatch", strong_view="ctaugment", steps=1).method.strong.cutout
    with pytest.raises(FewlabelError, match="cannot be cached"):
        toys.parts("fixmatch", "head", strong_view="ctaugment")


def test_vat_finds_a_direction_worse_than_chance_despite_dropout_and_bfloat16():
    def divergence(iterations):
        settings = {"power_iterations": iterations, "entropy_weight": 0, "ramp": 0, "epsilon": 20, "batch_size": 32}
        point = toys.trained("vat", steps=1, sure=True, dropout=0.05, precision="bfloat16", **settings).history.points[
            0
        ]
        return point["loss"] - point["labelled_loss"]

    assert divergence(1) > 3 * divergence(0)
