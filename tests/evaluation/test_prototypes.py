import numpy as np

from bum_jax.evaluation.prototypes import towards_class_means
from bum_jax.models.batch_norm import BatchNorm

KERNEL, MEAN = "head/params/narrow/kernel", "head/batch_stats/norm/mean"
INPUTS = np.array([[4, 1], [4, -1], [2, 1], [2, -1]], np.float32)
LABELS = np.array([0, 0, 1, 1])
# Both logits also read the second input, which says nothing about the class.
WEIGHTS = {
    KERNEL: np.array([[1, -1], [0.5, -0.5]], np.float32),
    MEAN: np.array([3, -3], np.float32),
    "head/batch_stats/norm/var": np.full(2, 4 - BatchNorm.epsilon, np.float32),
    "head/params/norm/scale": np.ones(2, np.float32),
    "head/params/classifier/kernel": 2 * np.eye(2, dtype=np.float32),
}


def logits(share):
    changed = towards_class_means(WEIGHTS, INPUTS, LABELS, share)
    assert changed.keys() == {KERNEL, MEAN}  # the classifier stays as it is
    return INPUTS @ changed[KERNEL] - changed[MEAN]


def test_the_logits_blend_as_worked_out_by_hand():
    learnt, by_means = np.array([1.5, 0.5, -0.5, -1.5]), np.array([1, 1, -1, -1])
    for share in (0, 0.6, 1):
        first = (1 - share) * learnt + share * by_means
        np.testing.assert_allclose(logits(share), np.c_[first, -first], atol=1e-5)


def test_a_class_with_no_image_stays_finite():
    changed = towards_class_means(WEIGHTS, INPUTS, 0 * LABELS, 0.6)
    assert all(np.isfinite(value).all() for value in changed.values())
