"""Scores that rank adapted models without any target label. Higher is better."""

import numpy as np

NEIGHBOURS = 5
MOST_IMAGES = 4096  # the neighbour search is quadratic, and this many rank models well enough


def neighbour_information(probabilities: np.ndarray, neighbours: np.ndarray) -> float:
    """How much an image's predicted class says about its neighbours', from 0 to 1.

    This is their mutual information over log K. Unsure predictions, predictions that collapse onto
    few classes and boundaries that cut through neighbourhoods all lower it.

    Args:
        probabilities: [N, K], from the model to be scored.
        neighbours: [N, count] rows, from a model that all candidates share.
    """
    from scipy.special import entr

    probabilities = probabilities.astype(float)
    joint = probabilities.T @ probabilities[neighbours].mean(1) / len(probabilities)
    nats = entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum() - entr(joint).sum()
    return float(nats / np.log(len(joint)))
