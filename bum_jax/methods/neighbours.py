"""Letting similar images vote on each other's labels."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bum_jax.methods.missed_classes import recover_missed_classes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SPREAD = 0.8  # the neighbours' part in each vote
_PASSES = 20
_BLOCK = 1024  # rows of the similarity matrix held at once


def directions(embedding: np.ndarray) -> np.ndarray:
    """Unit rows about their common centre, whose dot products measure similarity."""

    def unit(x: np.ndarray) -> np.ndarray:
        return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)

    return unit(unit(embedding) - unit(embedding).mean(0))


def nearest(embedding: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` most similar other rows: [N, count] row numbers and similarities."""
    points = directions(embedding)
    rows, similarities = [], []
    for start in range(0, len(points), _BLOCK):
        block = points[start : start + _BLOCK] @ points.T
        np.fill_diagonal(block[:, start:], -np.inf)
        rows.append(np.argpartition(block, -count, axis=1)[:, -count:])
        similarities.append(np.take_along_axis(block, rows[-1], axis=1))
    return np.concatenate(rows), np.concatenate(similarities)


def agreement(embedding: np.ndarray, count: int, *labellings: np.ndarray) -> list[float]:
    """For each [N] labelling, how often an image's `count` neighbours share its label."""
    rows, _ = nearest(embedding, count)
    return [float(np.mean(labels[rows] == labels[:, None])) for labels in labellings]


def usable_neighbours(probabilities: np.ndarray, wanted: int) -> int:
    """`wanted`, or fewer where classes are so small that neighbours would be of other classes."""
    sizes = np.bincount(probabilities.argmax(1))
    typical_size = np.square(sizes).sum() / sizes.sum()
    return int(np.clip((typical_size - 3) // 2, 0, wanted))


class Vote(NamedTuple):
    beliefs: np.ndarray  # [N, K]
    lead: np.ndarray  # [N], the leading class's share of the votes; NaN without neighbours


def vote(
    probabilities: np.ndarray,
    embedding: np.ndarray,
    neighbours: int,
    recover: bool = False,
    majority: float = 0.0,
) -> Vote:
    """Smooths [N, K] beliefs over the nearest-neighbour graph (Zhou et al. 2004).

    It assumes nothing about how common each class is. A row's sum is the weight of its vote.

    Args:
        recover: first look for classes that the probabilities miss.
        majority: where no class has this share of the votes, an image keeps its own belief.
    """
    lead = np.full(len(probabilities), np.nan)
    if neighbours:
        graph = _graph(embedding, neighbours)
        if recover:
            probabilities = recover_missed_classes(probabilities, graph)
        ballots = np.eye(probabilities.shape[1], dtype=np.float32)[probabilities.argmax(1)]
        tally = _spread(graph, ballots * probabilities.sum(1, keepdims=True))
        lead = tally.max(1) / tally.sum(1)
        smoothed = _spread(graph, probabilities)
        probabilities = np.where(lead[:, None] < majority, probabilities, smoothed)
    return Vote((probabilities / probabilities.sum(1, keepdims=True)).astype(np.float32), lead)


def _graph(embedding: np.ndarray, neighbours: int) -> "csr_array":
    """Symmetric, normalised edges between each row and its nearest others."""
    from scipy import sparse  # slow to import, and most methods never need it

    size = len(embedding)
    rows, similarities = nearest(embedding, neighbours)
    edges = np.maximum(similarities, 0).ravel() ** 3, rows.ravel()
    graph = sparse.csr_array((*edges, np.arange(size + 1) * neighbours), (size, size))
    graph += graph.T
    scale = sparse.diags_array((graph.sum(1) + 1e-9) ** -0.5)
    return (scale @ graph @ scale).astype(np.float32)


def _spread(graph: "csr_array", votes: np.ndarray) -> np.ndarray:
    smoothed = votes
    for _ in range(_PASSES):
        smoothed = _SPREAD * (graph @ smoothed) + (1 - _SPREAD) * votes
    return smoothed
