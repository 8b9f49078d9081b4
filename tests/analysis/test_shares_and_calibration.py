import numpy as np
import pytest
from scipy import special

from fewlabel.analysis.calibration import fit_temperature
from fewlabel.analysis.shares import estimate_shares


def calibrated_logits(labels, rng, separation=2.0):
    """The exact log-posterior, under equal shares, of Gaussian classes."""
    return separation * (separation * np.eye(4)[labels] + rng.standard_normal((len(labels), 4)))


def estimate(shares, labels_a_class, seed=0):
    rng = np.random.default_rng(seed)
    held, pool = np.repeat(np.arange(4), labels_a_class), rng.choice(4, 5000, p=shares)
    pool_p, held_p = (special.softmax(calibrated_logits(labels, rng), axis=1) for labels in (pool, held))
    return estimate_shares(pool_p, held_p, held)


@pytest.mark.parametrize("temperature", [0.3, 1.0, 4.0])
def test_the_temperature_is_recovered(temperature):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=5000)
    assert fit_temperature(temperature * calibrated_logits(labels, rng), labels) == pytest.approx(temperature, rel=0.06)


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits = np.eye(2)[[0, 1, 0, 1]]
    assert special.softmax(logits / fit_temperature(logits, np.array([0, 1, 0, 1])), axis=1).max() < 0.95


def test_uneven_shares_are_found_and_an_absent_class_keeps_a_floor():
    shares = estimate([0.6, 0.3, 0.1, 0.0], 50)
    assert shares == pytest.approx([0.6, 0.3, 0.1, 0.0], abs=0.1)
    assert shares[3] >= 0.05
    assert shares.sum() == pytest.approx(1)


def test_a_classifier_bias_that_shows_on_held_out_labels_is_not_taken_for_shares():
    rng = np.random.default_rng(0)
    held, pool = np.repeat(np.arange(4), 100), np.repeat(np.arange(4), 1000)
    pool_p, held_p = (special.softmax(calibrated_logits(y, rng) + np.array([2, 0, 0, 0]), axis=1) for y in (pool, held))
    assert estimate_shares(pool_p, held_p, held) == pytest.approx([0.25] * 4, abs=0.04)
