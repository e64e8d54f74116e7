"""Moving a linear head towards the nearest-class-mean classifier of its own predictions.

A head that trained on its own labels is as sure of its mistakes as of the rest. Class means can't
memorise single images, so the distance to them still tells the two apart.
"""

import numpy as np

from bum_jax.models.batch_norm import BatchNorm
from bum_jax.models.network import Architecture
from bum_jax.models.weights import Weights

_KERNEL, _MEAN = "head/params/narrow/kernel", "head/batch_stats/norm/mean"


def has_linear_head(architecture: Architecture) -> bool:
    """Whether the bottleneck alone can turn the head into any linear classifier."""
    a = architecture
    return a.batch_norm and not a.hidden and a.classifier == "linear" and a.classes <= a.bottleneck


def towards_class_means(
    weights: Weights, inputs: np.ndarray, labels: np.ndarray, share: float
) -> Weights:
    """The changed weights: the least change to the bottleneck that blends the two sets of logits.

    Args:
        inputs: [N, D], what the head is given.
        labels: [N], the head's own predictions.
        share: the class means' part in the blend.
    """
    classifier = weights["head/params/classifier/kernel"]
    variance = weights["head/batch_stats/norm/var"]
    gain = weights["head/params/norm/scale"] / np.sqrt(variance + BatchNorm.epsilon)
    to_logits = gain[:, None] * classifier
    centre = inputs.mean(0)
    centred = inputs - centre
    sums = centred.T @ np.eye(classifier.shape[1], dtype=np.float32)[labels]
    # Half an image's length more keeps a class of one or two from claiming its surroundings.
    padding = np.linalg.norm(centred, axis=1).mean() / 2 + 1e-12
    means = sums / (np.linalg.norm(sums, axis=0) + padding)
    learnt = weights[_KERNEL] @ to_logits
    means *= _lead(centred @ learnt) / max(_lead(centred @ means), 1e-12)
    change = share * (means - learnt) @ np.linalg.pinv(to_logits)
    return {_KERNEL: weights[_KERNEL] + change, _MEAN: weights[_MEAN] + centre @ change}


def _lead(logits: np.ndarray) -> float:
    """How far the top logit usually stands above the mean."""
    return float(np.mean(logits.max(1) - logits.mean(1)))
