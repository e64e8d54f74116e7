import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bum_jax.data.batching import batch_rows

SIZES = st.integers(1, 20)


@given(count=SIZES, size=SIZES)
def test_each_epoch_holds_each_example_once(count, size):
    epochs = batch_rows(count, size, 0, "source", range(count)).reshape(size, count)
    assert (np.sort(epochs) == np.arange(count)).all()


@given(count=SIZES, size=SIZES, start=SIZES, length=SIZES)
def test_a_steps_batch_does_not_depend_on_where_reading_began(count, size, start, length):
    whole = batch_rows(count, size, 0, "source", range(start + length))
    part = batch_rows(count, size, 0, "source", range(start, start + length))
    np.testing.assert_array_equal(part, whole[start:])


def test_seed_stream_and_epoch_each_change_the_order():
    cases = [(0, "source", 0), (1, "source", 0), (0, "target", 0), (0, "source", 1)]
    orders = {batch_rows(50, 50, seed, name, range(n, n + 1)).tobytes() for seed, name, n in cases}
    assert len(orders) == 4
