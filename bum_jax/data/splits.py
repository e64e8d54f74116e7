"""Seeded, per-class divisions of a data set."""

from collections.abc import Callable

import numpy as np

from bum_jax.data.dataset import Dataset
from bum_jax.data.labels import NO_LABEL
from bum_jax.errors import UserError


def split(dataset: Dataset, fraction: float, seed: int) -> tuple[Dataset, Dataset]:
    """(rest, held out), holding out `fraction` of each class but never its last image.

    Unlabelled images count as one more class. Both parts keep the data set's order.
    """
    if not 0 <= fraction < 1:
        raise UserError(f"The held-out fraction must be at least 0 and below 1, not {fraction}.")

    def quotas(counts: np.ndarray) -> np.ndarray:
        # Rounding the running total keeps the overall share right when classes are small.
        shares = np.diff(np.rint(fraction * counts.cumsum()), prepend=0)
        return np.minimum(shares, counts - 1)

    held_out = _draw(dataset.labels, quotas, seed)
    return dataset.subset(~held_out), dataset.subset(held_out)


def draw_shots(dataset: Dataset, shots: int, seed: int) -> tuple[Dataset, Dataset]:
    """(labelled, rest): `shots` images of each class, or all of a class that has fewer.

    With one seed, a smaller draw is part of a larger one.
    """
    if shots < 0:
        raise UserError(f"The number of shots must be 0 or more, not {shots}.")
    has_label = dataset.labels != NO_LABEL
    if shots and not has_label.any():
        raise UserError(f"{dataset.name} has no labels to draw shots from. Give labelled data.")
    drawn = has_label & _draw(dataset.labels, lambda counts: np.minimum(counts, shots), seed)
    return dataset.subset(drawn), dataset.subset(~drawn)


def _draw(labels: np.ndarray, quotas: Callable[[np.ndarray], np.ndarray], seed: int) -> np.ndarray:
    """A mask of `quotas(class sizes)` random members of each class."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    _, counts = np.unique(labels, return_counts=True)
    rank = np.arange(len(labels)) - (counts.cumsum() - counts).repeat(counts)
    mask = np.empty(len(labels), bool)
    mask[order] = rank < quotas(counts).repeat(counts)
    return mask
