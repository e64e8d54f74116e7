from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bum_jax.config import make_config
from bum_jax.methods.base import Problem, Survey
from bum_jax.methods.selection import select, source_like
from tests.toy import clusters

# Nothing is predicted as the last class. Row 0 is more confident than row 3, but less certain.
PROBABILITIES = np.array(
    [[0.6, 0.2, 0.2], [1.0, 0.0, 0.0], [0.3, 0.4, 0.3], [0.55, 0.45, 0.0], [0.4, 0.3, 0.3]]
)


def test_each_class_gives_its_lowest_entropies_or_all_that_it_has():
    assert np.flatnonzero(source_like(PROBABILITIES, 2)).tolist() == [1, 2, 3]


def test_each_class_can_have_its_own_count():
    assert np.flatnonzero(source_like(PROBABILITIES, np.array([3, 0, 5]))).tolist() == [0, 1, 3]


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 12))
def test_it_agrees_with_sorting_each_class(seed, count, per_class):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(4), count)
    order = np.argsort(-(probabilities * np.log(probabilities)).sum(1))
    by_class = [order[probabilities[order].argmax(1) == k][:per_class] for k in range(4)]
    assert set(np.flatnonzero(source_like(probabilities, per_class))) == set(np.hstack(by_class))


@pytest.mark.parametrize("abstain", [False, True])
def test_images_with_a_scattered_vote_can_sit_out(abstain):
    points, _ = clusters([60, 60, 60, 60])
    guesses = np.r_[np.repeat([0, 1, 2], 60), np.arange(60) % 3]
    beliefs = 0.7 * np.eye(3)[guesses] + 0.1
    settings = {"per_class": 2, "share": 0.9, "survey": 0, "neighbours": 20, "majority": 0.6}
    config = make_config({"uidm": settings | {"abstain": abstain, "views": 0}})
    round_ = SimpleNamespace(
        survey=lambda *_: Survey(points, beliefs, points),
        rng=np.random.default_rng(0),
        labels={},
        progress=1.0,
    )
    choices = select(config.uidm, Problem(3, 8, {"target": 240}, ()), round_)
    for choice in choices.values():
        assert choice.allowed[:180].mean() > 0.85
        assert choice.allowed[180:].any() != abstain
