"""Each equation against a value worked out by hand."""

import doctest
from math import e, log

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bum_jax import losses
from bum_jax.losses.schedules import SCHEDULES

LOGITS = np.log([[0.75, 0.25], [0.5, 0.5]])
H_QUARTER = 0.5623351  # the entropy of (3/4, 1/4)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7)


def test_cross_entropy():
    labels = np.array([0, 1])
    assert_close(losses.cross_entropy(LOGITS, labels), [log(4 / 3), log(2)])
    # τ = 1/2 squares the odds, to 9 : 1.
    assert_close(losses.cross_entropy(LOGITS, labels, temperature=0.5), [-log(0.9), log(2)])
    smoothed = [0.9 * log(4 / 3) + 0.1 * log(4), log(2)]
    assert_close(losses.cross_entropy(LOGITS, labels, smoothing=0.2), smoothed)
    assert_close(losses.cross_entropy(LOGITS, np.array([[0.9, 0.1], [0.3, 0.7]])), smoothed)


def test_cross_entropy_averages_the_samples_losses():
    samples = np.stack([LOGITS, LOGITS[:, ::-1]])
    assert_close(losses.cross_entropy(samples, np.array([0, 0])), [log(16 / 3) / 2, log(2)])


def test_squared_error_is_averaged_over_classes():
    assert_close(losses.squared_error(LOGITS, np.eye(2)), [1 / 16, 1 / 4])


def test_sharpen():
    assert_close(losses.sharpen(np.array([[0.75, 0.25], [1, 0]]), 0.5), [[0.9, 0.1], [1, 0]])


def test_domain_loss_plain_and_weighted():
    # D says "source" with probability 3/4 and 1/2 on the source, and 3/4 on the target.
    source, target = np.array([log(3), 0]), np.array([log(3)])
    assert_close(losses.domain_loss(source, target), (log(4 / 3) + log(2)) / 2 + log(4))
    weights = np.array([2.0, 0.0]), np.array([0.5])
    assert_close(losses.domain_loss(source, target, *weights), log(4 / 3) + log(2))


def test_domain_loss_is_finite_for_a_certain_discriminator():
    assert_close(losses.domain_loss(np.array([-1e4]), np.array([1e4])), 2e4)


def test_gradient_reversal_keeps_the_value_and_scales_the_gradient():
    assert jax.value_and_grad(lambda x: losses.reverse_gradient(x, 0.25) ** 2)(3.0) == (9, -1.5)


def test_certainty_weights_normalise_over_the_whole_batch():
    uncertainty = np.log(np.array([1, 2, 4], np.float32))  # e^−U is 1, 1/2 and 1/4
    assert_close(losses.certainty_weights(uncertainty, uncertainty[1]), [12 / 7, 6 / 7, 0])
    assert_close(losses.certainty_weights(uncertainty + 1, 0.2), [0, 0, 0])
    assert not jax.grad(lambda u: losses.certainty_weights(u, 9)[0])(uncertainty).any()


@given(arrays(np.float32, 3, elements=st.floats(0, 5, width=32)))
def test_with_no_threshold_the_weights_average_one_and_favour_the_certain(uncertainty):
    weights = np.asarray(losses.certainty_weights(np.sort(uncertainty), 9))
    assert weights.mean() == pytest.approx(1, rel=1e-5)
    assert (np.diff(weights) <= 1e-6).all()


def test_uncertainty_gap():
    low, high = np.array([0.1, 0.3]), np.array([0.4, 0.5, 0.9])
    assert_close([losses.uncertainty_gap(low, high), losses.uncertainty_gap(high, low)], 0.4)
    assert np.isfinite(jax.grad(losses.uncertainty_gap)(low, low)).all()


def test_information_maximization():
    assert_close(losses.prediction_entropy(LOGITS), [H_QUARTER, log(2)])
    of_mean = -0.625 * log(0.625) - 0.375 * log(0.375)
    assert_close(losses.information_maximization(LOGITS), (H_QUARTER + log(2)) / 2 - of_mean)


def test_a_class_that_nothing_is_predicted_as_has_a_finite_gradient():
    logits = np.array([[1e3, 0, -1e3], [0, 1e3, -1e3]])
    value, gradient = jax.jit(jax.value_and_grad(losses.information_maximization))(logits)
    assert_close(value, -log(2))
    assert np.isfinite(gradient).all()


def test_mixup_has_one_ratio_for_each_example():
    mixed = losses.mixup(np.full((2, 2, 2), 8.0), np.full((2, 2, 2), 4.0), np.array([0.75, 0]))
    assert_close(mixed, [np.full((2, 2), 7), np.full((2, 2), 4)])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("constant", [1, 1, 1]),
        ("linear", [0, 0.25, 1]),
        ("ramp", [0, 0.8482836, 0.9999092]),
        ("exponential_ramp", [0.01, e**0.5 - 0.99, 1]),
        ("cosine", [1, 0.8535534, 0]),
        ("inverse_decay", [1, 0.3907950, 0.1655600]),
    ],
)
def test_schedules(name, values):
    assert_close(SCHEDULES[name](np.array([0, 0.25, 1])), values)


def test_the_docstring_example():
    assert doctest.testmod(losses.classification) == (0, 1)
