"""Choosing the target images whose predicted labels can be trusted."""

import numpy as np
from scipy.special import entr


def source_like(probabilities: np.ndarray, per_class: int | np.ndarray) -> np.ndarray:
    """Marks the lowest-entropy images of each predicted class (Ma et al. 2021, §3.3).

    Args:
        probabilities: [N, K].
        per_class: h, one number or [K]. A class with fewer images gives all that it has.
    """
    labels = probabilities.argmax(1)
    order = np.lexsort((entr(probabilities).sum(1), labels))
    rank = np.empty(len(labels), int)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return rank < np.broadcast_to(per_class, probabilities.shape[1])[labels]
