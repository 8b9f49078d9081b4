import numpy as np
import pytest
from scipy import special

from fewlabel.analysis.calibration import fit_temperature, fit_temperature_and_biases, match_temperature
from fewlabel.analysis.shares import estimate_mix


def calibrated_logits(labels, rng, separation=2.0):
    """The exact log-posterior, under equal shares, of Gaussian classes."""
    return separation * (separation * np.eye(4)[labels] + rng.standard_normal((len(labels), 4)))


def estimate(shares, labels_a_class, bias=0.0, seed=0):
    rng = np.random.default_rng(seed)
    held, pool = np.repeat(np.arange(4), labels_a_class), rng.choice(4, 5000, p=shares)
    return estimate_mix(calibrated_logits(pool, rng) + bias, calibrated_logits(held, rng) + bias, held).shares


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
    assert shares[3] >= 0.01
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.1, 0.5, 0.3, 0.1]])
def test_a_classifier_bias_that_shows_on_held_out_labels_is_not_taken_for_shares(shares):
    assert estimate(shares, 100, bias=np.array([2, 0, 0, -1])) == pytest.approx(shares, abs=0.04)


def test_a_temperature_and_biases_are_recovered_together():
    rng = np.random.default_rng(0)
    labels, skew = rng.integers(4, size=5000), np.array([1.0, 0.0, 0.0, -1.0])
    temperature, biases = fit_temperature_and_biases(3 * (calibrated_logits(labels, rng) + skew), labels)
    assert temperature == pytest.approx(3, rel=0.06)
    assert biases == pytest.approx(-skew, abs=0.2)


def test_an_overconfident_model_is_matched_to_a_calibrated_one_without_labels():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=2000)
    matched = match_temperature(5 * calibrated_logits(labels, rng), calibrated_logits(labels, rng))
    assert matched == pytest.approx(5, rel=0.1)
