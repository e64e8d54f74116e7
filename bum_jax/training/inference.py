"""Running a network over many examples, in batches of few shapes and on every local device."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from bum_jax.data import ImageFormat, prefetch
from bum_jax.models.network import Network
from bum_jax.models.weights import Weights
from bum_jax.training.devices import Devices, has_accelerator
from bum_jax.uncertainty import Summary, summarize

_SAMPLE_FLOATS = 2**25  # bounds [T, B, width], and with it memory at large T


def image_format(network: Network) -> ImageFormat:
    a = network.architecture
    return ImageFormat(a.resize, a.channels, a.full_decode)


def batch_limit(network: Network, samples: int, on_features: bool = False) -> int:
    """The batch for one device: large enough to be efficient, small enough to stay in cache."""
    a = network.architecture
    pixels = 2**22 if has_accelerator() else 2**18
    by_images = 1024 if on_features else pixels // a.image_size**2
    by_samples = _SAMPLE_FLOATS // (samples * max(512, a.classes, a.bottleneck, *a.hidden))
    return 1 << (max(1, min(by_images, by_samples)).bit_length() - 1)


def map_batches(
    run: Callable[[Any, np.ndarray], Any],
    fetch: Callable[[np.ndarray], Any],
    rows: np.ndarray,
    limit: int,
    devices: Devices,
) -> Iterator[Any]:
    """Yields `run(examples, their rows)` batch by batch, on the host and in order.

    A short set is padded to a power of two and a long one to whole batches, which keeps the
    number of compiled shapes small. The next batch is under way while one is being consumed.
    """
    size = min(limit * devices.count, 1 << (len(rows) - 1).bit_length())
    starts = range(0, len(rows), size)

    def load(start: int) -> tuple[Any, np.ndarray]:
        part = devices.split(rows[np.minimum(np.arange(start, start + size), len(rows) - 1)])
        return fetch(part), part

    def finish(start: int, result: Any) -> Any:
        return jax.tree.map(lambda x: devices.join(x, min(size, len(rows) - start)), result)

    pending = None
    batches = prefetch(load, starts) if len(starts) > 1 else map(load, starts)
    for start, batch in zip(starts, batches, strict=True):
        launched = start, run(*batch)
        if pending:
            yield finish(*pending)
        pending = launched
    if pending:
        yield finish(*pending)


def concatenate(batches: Iterator[Any]) -> Any:
    """Joins trees of arrays by row."""
    return jax.tree.map(lambda *parts: np.concatenate(parts), *batches)


def predict(
    network: Network, samples: int, weights: Weights, images: Array, common: tuple[Any, Any]
) -> Summary:
    """MC dropout on [B, H, W, C] pixels in 0..255; `common` is (seed, temperature)."""
    seed, temperature = common
    features, _ = network.embed(weights, images)
    outputs, _ = network.sample(weights, features, jax.random.key(seed), samples)
    return summarize(outputs.logits, temperature)


@functools.lru_cache(maxsize=32)
def compiled_predict(network: Network, samples: int, devices: Devices) -> Any:
    return devices.compile(functools.partial(predict, network, samples))
