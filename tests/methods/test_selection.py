import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bum_jax.methods.selection import source_like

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
