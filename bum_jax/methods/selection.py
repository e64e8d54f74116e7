"""Choosing the target images whose predicted labels can be trusted."""

import numpy as np
from ml_collections import ConfigDict

from bum_jax.methods.base import Choice, Problem, Round
from bum_jax.methods.neighbours import Vote, usable_neighbours, vote

_LABEL_VOTES = 4  # a true label outvotes a prediction


def source_like(probabilities: np.ndarray, per_class: int | np.ndarray) -> np.ndarray:
    """Marks the lowest-entropy images of each predicted class (Ma et al. 2021, §3.3).

    Args:
        probabilities: [N, K].
        per_class: h, one number or [K]. A class with fewer images gives all that it has.
    """
    from scipy.special import entr

    labels = probabilities.argmax(1)
    order = np.lexsort((entr(probabilities).sum(1), labels))
    rank = np.empty(len(labels), int)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return rank < np.broadcast_to(per_class, probabilities.shape[1])[labels]


def select(settings: ConfigDict, problem: Problem, round_: Round) -> dict[str, Choice]:
    """Splits the target into "selected" images, with labels, and the "target" rest."""
    count = problem.sizes["target"]
    limit = max(settings.survey, 50 * problem.classes) if settings.survey else count
    rows = np.sort(round_.rng.permutation(count)[:limit])
    beliefs, lead = _beliefs(settings, round_, rows)
    labels = beliefs.argmax(1).astype(np.int32)

    share = settings.share * (1 + round_.progress) / 2
    per_class = np.maximum(
        settings.per_class, share * np.bincount(labels, minlength=problem.classes)
    )
    selected = source_like(beliefs, per_class)
    if settings.share:
        # By entropy alone, a class's rarer style would never be selected, and would drift away.
        selected |= lead > settings.consensus
    selected &= settings.selection

    def spread(values: np.ndarray) -> np.ndarray:
        whole = np.zeros((count, *values.shape[1:]), values.dtype)
        whole[rows] = values
        return whole

    # Once most images are selected, the leftovers alone would be a skewed sample of the target.
    rest = np.ones_like(selected) if settings.share or selected.all() else ~selected
    if settings.abstain:
        # Dark or faint images resemble each other whatever they show. Pressed to be sure of them,
        # a trunk gathers them into one class, which then draws in readable images too.
        taking_part = ~(lead < settings.majority) | source_like(beliefs, settings.per_class)
        selected, rest = selected & taking_part, rest & taking_part
        rest = rest if rest.any() else taking_part
    return {
        "selected": Choice(spread(selected), spread(beliefs if settings.soft_labels else labels)),
        "target": Choice(spread(rest), spread(beliefs if settings.soft_labels else labels)),
    }


def _beliefs(settings: ConfigDict, round_: Round, rows: np.ndarray) -> Vote:
    """Eq. 5's probabilities, after the neighbours, labelled images included, have voted."""
    survey = round_.survey("target", settings.repeats, settings.views, rows)
    votes, embedding = survey.probabilities, survey.embedding
    neighbours = usable_neighbours(votes, settings.neighbours)
    if neighbours and (labels := round_.labels.get("labeled")) is not None:
        shots = round_.rng.permutation(len(labels))[: len(rows)]
        known = _LABEL_VOTES * np.eye(votes.shape[1], dtype=np.float32)[labels[shots]]
        labeled = round_.survey("labeled", settings.repeats, settings.views, shots)
        votes, embedding = np.vstack([votes, known]), np.vstack([embedding, labeled.embedding])
    recover = settings.missed_classes and round_.progress == 0  # later, the model has no doubts
    beliefs, lead = vote(votes, embedding, neighbours, recover, settings.majority)
    return Vote(beliefs[: len(rows)], lead[: len(rows)])
