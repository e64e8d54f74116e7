import itertools

import pytest

from bum_jax.data import prefetch
from bum_jax.data.threads import map_range


def test_prefetch_is_ordered_and_bounded():
    items = itertools.count()
    results = prefetch(lambda item: 2 * item, items, ahead=3)
    assert [next(results), next(results)] == [0, 2]
    results.close()
    assert next(items) == 5


def test_prefetch_raises_in_turn():
    results = prefetch(lambda item: 1 // item, [1, 0, 1])
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("count", [0, 1, 1001])
def test_map_range(count):
    assert map_range(str, count) == [str(i) for i in range(count)]
