import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bum_jax.data import draw_shots, open_data, split
from bum_jax.errors import UserError


def labelled(labels):
    return open_data((np.zeros((len(labels), 2, 2), np.uint8), labels))


def test_split_is_stratified_and_seeded():
    dataset = labelled([0] * 40 + [1] * 20 + [2])
    _, held_out = split(dataset, 0.25, seed=0)
    assert np.bincount(held_out.labels).tolist() == [10, 5]
    assert held_out.paths == split(dataset, 0.25, 0)[1].paths != split(dataset, 0.25, 1)[1].paths


def test_small_classes_still_give_their_share():
    assert len(split(labelled(list(range(10)) * 3), 0.1, seed=0)[1]) == 3


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-1, 4), min_size=1), st.floats(0, 0.99), st.integers(0, 9))
def test_split_partitions_and_keeps_every_class(labels, fraction, seed):
    dataset = labelled(labels)
    rest, held_out = split(dataset, fraction, seed)
    assert sorted([*rest.paths, *held_out.paths]) == sorted(dataset.paths)
    assert set(rest.labels) == set(dataset.labels)


def test_shots():
    dataset = labelled([0] * 9 + [1] * 2 + [-1] * 4)
    shots, rest = draw_shots(dataset, 3, seed=0)
    assert (shots.labels.tolist(), len(rest)) == ([0, 0, 0, 1, 1], 10)
    assert set(draw_shots(dataset, 1, seed=0)[0].paths) < set(shots.paths)


def test_impossible_requests():
    with pytest.raises(UserError, match="below 1"):
        split(labelled([0, 1]), 1.0, 0)
    with pytest.raises(UserError, match="no labels"):
        draw_shots(labelled([-1, -1]), 1, 0)
