"""Deciding, without target labels, whether an adapted model is safe to deliver."""

from typing import NamedTuple

import numpy as np

from bum_jax.methods.base import Survey
from bum_jax.methods.neighbours import agreement, usable_neighbours

NO_SHIFT = 0.005  # twice what batch norm's running averages differ by on their own data
MOST_OVERTURNED = 0.5  # rightly adapting a poor model can overturn a third
MOST_AGREEMENT_LOST = 0.02


class Verdict(NamedTuple):
    delivered: str  # "adapted" or "before"
    reason: str
    evidence: dict[str, float]


def coherence(survey: Survey) -> float:
    """How far beyond chance similar images get the same label: Cohen's κ, 0 for a single class."""
    labels = survey.probabilities.argmax(1)
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    if chance == 1:
        return 0.0
    (agreeing,) = agreement(survey.embedding, min(5, len(labels) - 1), labels)
    return float((agreeing - chance) / (1 - chance))


def judge(before: Survey, after: Survey, shift: float | None, has_labels: bool) -> Verdict:
    """Compares two models' views of the same target images.

    Args:
        shift: the mean squared z-score of the target's mean features under the unadapted model's
            batch norm, or None for a model that has none.
        has_labels: whether labelled target images took part, which is reason enough to adapt.
    """
    old, new = before.probabilities.argmax(1), after.probabilities.argmax(1)
    confidence = before.probabilities.max(1)
    overturned = float(np.mean((old != new)[confidence >= np.median(confidence)]))
    evidence = {"changed": float(np.mean(old != new)), "confident_overturned": overturned}
    if shift is not None:
        evidence["shift"] = shift
    neighbours, lost = usable_neighbours(before.probabilities, 5), 0.0
    if neighbours:  # by the unadapted features, which adaptation had no chance to rearrange
        was, now = agreement(before.embedding, neighbours, old, new)
        evidence |= {"neighbours_agree_before": was, "neighbours_agree_after": now}
        lost = was - now

    def keep(reason: str) -> Verdict:
        return Verdict("before", reason, evidence)

    if len(set(new)) == 1 and overturned > MOST_OVERTURNED / 2:
        return keep("The adapted model collapsed to a single class.")
    if has_labels:
        return Verdict("adapted", "It learnt from labelled images, and did not collapse.", evidence)
    if overturned > MOST_OVERTURNED:
        return keep(f"Adapting overturned {overturned:.0%} of the most confident predictions.")
    if neighbours < 2:
        return keep("The target has too few images of each class to adapt to without labels.")
    if shift is not None and shift < NO_SHIFT + 1 / len(old):
        return keep("The target looks just like the data that the model was trained on.")
    if lost > MOST_AGREEMENT_LOST:
        return keep("After adapting, similar images get the same label less often.")
    return Verdict("adapted", "Nothing in the label-free evidence points to harm.", evidence)
