import doctest
from math import log

import flax.linen as nn
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bum_jax import uncertainty

pytestmark = pytest.mark.usefixtures("quick_compiles")

# Two samples that disagree on the first image, and agree on the second.
LOGITS = np.log([[[0.75, 0.25], [0.75, 0.25]], [[0.25, 0.75], [0.75, 0.25]]])
H_QUARTER, H_TENTH = 0.5623351, 0.3250830  # the entropies of (3/4, 1/4) and (9/10, 1/10)
summarize = jax.jit(uncertainty.summarize)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_each_measure():
    summary = summarize(LOGITS)
    assert_close(summary.probabilities, [[0.5, 0.5], [0.75, 0.25]])
    assert_close(summary.entropy, [log(2), H_QUARTER])
    assert_close(summary.variance, [2 * 0.25**2, 0])
    assert_close(summary.mutual_information, [log(2) - H_QUARTER, 0])


def test_a_temperature_of_a_half_squares_the_odds():
    summary = summarize(LOGITS, 0.5)
    assert_close(summary.entropy, [log(2), H_TENTH])
    assert_close(summary.variance, [2 * 0.4**2, 0])
    assert_close(summary.mutual_information, [log(2) - H_TENTH, 0])


def test_normalised_entropy():
    assert_close(uncertainty.entropy(LOGITS, normalize=True), [1, H_QUARTER / log(2)])


@given(arrays(np.float32, (4, 2, 3), elements=st.floats(-1024, 1024, width=32)))
def test_the_measures_keep_their_bounds(logits):
    probabilities, entropy, variance, information = map(np.asarray, summarize(logits))
    assert_close(probabilities.sum(1), 1)
    assert (information >= 0).all()
    assert (information <= entropy + 1e-6).all()
    assert (entropy <= log(3) + 1e-6).all()
    assert (variance <= 2 / 3 + 1e-6).all()


def test_any_flax_model_is_sampled_as_a_loop_would_with_its_trunk_run_once():
    model = nn.Sequential([nn.Dense(64), nn.Dropout(0.5, deterministic=False), nn.Dense(3)])
    images, key = np.ones((5, 4), np.float32), jax.random.key(0)
    variables = jax.jit(model.init)(key, images)

    def forward(key):
        return model.apply(variables, images, rngs={"dropout": key})

    traced = jax.jit(lambda key: uncertainty.mc_samples(forward, key, 7)).trace(key)
    samples = traced.lower().compile()(key)
    assert_close(samples, [jax.jit(forward)(one) for one in jax.random.split(key, 7)])
    assert np.std(samples, axis=0).all()
    products = [e for e in traced.jaxpr.eqns if e.primitive.name == "dot_general"]
    assert [e.outvars[0].aval.shape for e in products] == [(5, 64), (7, 5, 3)]


def test_the_docstring_example():
    assert doctest.testmod(uncertainty).failed == 0
