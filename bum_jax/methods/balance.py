"""Resampling the source to the target's class shares, so that matching the domains is fair."""

import numpy as np

from bum_jax.methods.base import Choice, Round
from bum_jax.methods.neighbours import usable_neighbours, vote

# Thinning a class that is merely under-predicted makes it rarer still, so it takes a class this
# far below the typical ratio to show that the shares differ.
_RARE = 0.25
_LEAST_KEPT = 0.05  # of a class that the target seems to lack, in case it is only unrecognised
_LOOKED_AT = 2048


def keep_chances(source_counts: np.ndarray, target_counts: np.ndarray) -> np.ndarray:
    """[K] chances of keeping a source image; all 1 unless the shares clearly differ."""
    ratios = target_counts / np.maximum(source_counts, 1)
    ratios /= np.median(np.repeat(ratios, target_counts))
    if ratios[source_counts > 0].min() >= _RARE:
        return np.ones_like(ratios)
    # Any surplus left in a source class draws a part of some common target class into it.
    return np.clip(ratios, _LEAST_KEPT, 1)


def resample_source(
    round_: Round, samples: int, targets: int, neighbours: int, recover: bool
) -> dict[str, Choice]:
    """Thins out the source classes that are rare among the `targets` images' predicted labels."""
    survey = round_.survey("target", samples, rows=round_.rng.permutation(targets)[:_LOOKED_AT])
    neighbours = usable_neighbours(survey.probabilities, neighbours)
    guesses = vote(survey.probabilities, survey.embedding, neighbours, recover).beliefs.argmax(1)
    labels, classes = round_.labels["source"], survey.probabilities.shape[1]
    chances = keep_chances(*(np.bincount(y, minlength=classes) for y in (labels, guesses)))
    return {"source": Choice(round_.rng.random(len(labels)) < chances[labels], labels)}
