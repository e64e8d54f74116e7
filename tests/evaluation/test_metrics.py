from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bum_jax.evaluation.metrics import calibration_error, error_auroc, reliability, score

# Right, right, wrong, right; no image is of the last class.
PROBABILITIES = np.array([[0.9, 0.1, 0], [0.9, 0.1, 0], [0.7, 0.3, 0], [0.45, 0.55, 0]])
LABELS = np.array([0, 0, 1, 1])


def test_every_score():
    scores = score(PROBABILITIES, LABELS, "abc", {"entropy": np.array([0.1, 0.2, 0.3, 0.4])})
    expected = {
        "accuracy": 0.75,
        "count": 4,
        "ece": (2 * 0.1 + 0.7 + 0.45) / 4,
        "nll": -log(0.9 * 0.9 * 0.3 * 0.55) / 4,
        "brier": 2 * (2 * 0.1**2 + 0.7**2 + 0.45**2) / 4,
        "mean_class_accuracy": 0.75,
        "error_auroc": {"entropy": 2 / 3, "confidence": 2 / 3},
        "aurc": (1 / 3 + 1 / 4) / 4,
        "risk_at_coverage": {"0.5": 0, "0.8": 1 / 3, "0.9": 0.25, "0.95": 0.25, "1.0": 0.25},
        "per_class_accuracy": {"a": 1, "b": 0.5},
    }
    for name, value in expected.items():
        assert scores[name] == pytest.approx(value), name


def test_errors_within_a_bin_cancel():
    confidence, right = np.array([0.49, 0.51, 1.0]), np.array([True, False, True])
    np.testing.assert_allclose(reliability(confidence, right), [[2, 1], [0.5, 1], [0.5, 1]])
    assert calibration_error(confidence, right) == pytest.approx(0)


def test_one_certain_error_gives_finite_scores():
    scores = score(np.array([[1.0, 0.0]]), np.array([1]), "ab", {"entropy": np.zeros(1)})
    assert (scores["nll"], scores["ece"]) == pytest.approx((log(1e12), 1))
    assert scores["error_auroc"]["entropy"] is None


@given(*[st.lists(st.integers(0, 4), min_size=1, max_size=9)] * 2)
def test_auroc_counts_pairs_and_half_of_the_ties(of_right, of_errors):
    right = np.arange(len(of_right + of_errors)) < len(of_right)
    expected = np.mean([(e > r) + (e == r) / 2 for e in of_errors for r in of_right])
    assert error_auroc(np.array(of_right + of_errors), right) == pytest.approx(expected)
