"""Telling a class that the model misses from one that the target lacks.

Both are rarely predicted. But a missed class forms a cluster of its own, which the model reads as
another class with some doubt, while forcing images into an absent class only cuts a cluster in two.
"""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_RARE = 0.75  # of an equal share
_MOST_LINKED = 0.02  # share of a cluster's edges that lead to the class it was read as
_LEAST_DOUBT = 0.35  # its probability of the missed class, over that of the other
_FEWEST_IMAGES = 10
_SWEEPS, _PASSES, _SPREAD = 12, 12, 0.95
_MODEL_SAY = 0.2  # exponent of the model's probabilities in each sweep


def recover_missed_classes(probabilities: np.ndarray, graph: "csr_array") -> np.ndarray:
    """[N, K] probabilities, with each cluster that belongs to a missed class handed to it."""
    count, classes = probabilities.shape
    if np.bincount(probabilities.argmax(1), minlength=classes).min() >= _RARE * count / classes:
        return probabilities
    free = _clusters(graph, probabilities, probabilities).argmax(1)
    even = _clusters(graph, probabilities, _equal_shares(probabilities), equal_shares=True)
    # Let go, the pieces of a cut cluster join again, and whole clusters stay where they are.
    relaxed = _clusters(graph, probabilities, even).argmax(1)

    recovered, sizes = probabilities.copy(), np.bincount(free, minlength=classes)
    for (read, missed), size in zip(*_pairs(free, relaxed), strict=True):
        if size < max(_FEWEST_IMAGES, 2 * sizes[missed]):
            continue
        cluster, others = (free == read) & (relaxed == missed), (free == read) & (relaxed == read)
        edges = graph @ cluster.astype(np.float32)
        means = probabilities[cluster].mean(0)
        apart = others.any() and edges[others].sum() < _MOST_LINKED * edges.sum()
        if apart and means[missed] > _LEAST_DOUBT * means[read]:
            recovered[cluster, missed] += recovered[cluster, read]
            recovered[cluster, read] = 0
    return recovered


def _pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of different labels that occur, and how often."""
    return np.unique(np.column_stack([first, second])[first != second], axis=0, return_counts=True)


def _clusters(
    graph: "csr_array", probabilities: np.ndarray, start: np.ndarray, equal_shares: bool = False
) -> np.ndarray:
    """Diffuses and sharpens in turn, which settles on a short cut (Merkurjev et al. 2013)."""
    beliefs, say = start, (probabilities + 1e-6) ** _MODEL_SAY
    for _ in range(_SWEEPS):
        spread = beliefs
        for _ in range(_PASSES):
            spread = _SPREAD * (graph @ spread) + (1 - _SPREAD) * beliefs
        beliefs = np.square(_rows_to_one(spread) + 1e-6) * say
        beliefs = _equal_shares(beliefs) if equal_shares else _rows_to_one(beliefs)
    return beliefs


def _equal_shares(beliefs: np.ndarray) -> np.ndarray:
    """Sinkhorn's scaling, to rows that sum to 1 and columns of one sum."""
    for _ in range(30):
        beliefs = _rows_to_one(beliefs / (beliefs.sum(0) + 1e-12))
    return beliefs


def _rows_to_one(beliefs: np.ndarray) -> np.ndarray:
    return beliefs / beliefs.sum(1, keepdims=True)
