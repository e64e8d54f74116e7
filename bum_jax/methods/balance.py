"""Resampling the source to the target's class shares, so that matching the domains is fair."""

import numpy as np

from bum_jax.methods.base import Choice, Round
from bum_jax.methods.neighbours import agreement, usable_neighbours, vote

# Thinning a class that is merely under-predicted makes it rarer still.
_RARE = 0.25
_TRUSTED = 0.9  # how often neighbours agree, for a model whose shares can be taken as they are
_LEAST_KEPT = 0.05  # of a class that the target seems to lack, in case it is only unrecognised
_LOOKED_AT = 2048


def keep_chances(
    source_counts: np.ndarray, target_counts: np.ndarray, trusted: bool = False
) -> np.ndarray:
    """[K] chances of keeping a source image. Only classes far below the typical ratio lose any.

    Args:
        trusted: if there is such a class, match every share instead. Any surplus left in a source
            class draws a part of some common target class into it.
    """
    ratios = target_counts / np.maximum(source_counts, 1)
    ratios /= np.median(np.repeat(ratios, target_counts))
    exact = trusted and ratios[source_counts > 0].min() < _RARE
    return np.clip(ratios / (1 if exact else _RARE), _LEAST_KEPT, 1)


def resample_source(
    round_: Round, samples: int, targets: int, neighbours: int, recover: bool
) -> dict[str, Choice]:
    """Thins out the source classes that are rare among the `targets` images' predicted labels."""
    survey = round_.survey("target", samples, rows=round_.rng.permutation(targets)[:_LOOKED_AT])
    neighbours = usable_neighbours(survey.probabilities, neighbours)
    guesses = vote(survey.probabilities, survey.embedding, neighbours, recover).beliefs.argmax(1)
    labels, classes = round_.labels["source"], survey.probabilities.shape[1]
    predicted = survey.probabilities.argmax(1)
    trusted = neighbours >= 5 and agreement(survey.embedding, 5, predicted)[0] > _TRUSTED
    source_counts, target_counts = (np.bincount(y, minlength=classes) for y in (labels, guesses))
    chances = keep_chances(source_counts, target_counts, trusted)
    return {"source": Choice(round_.rng.random(len(labels)) < chances[labels], labels)}
