"""Eq. 6 to 9 of Ma et al., and what each switch does."""

from math import log
from unittest import mock

import jax
import numpy as np
import pytest

from bum_jax.methods.base import Examples
from tests.methods.by_hand import build, forward, outputs, value

pytestmark = pytest.mark.usefixtures("quick_compiles")

BATCH = {
    "labeled": Examples(np.array([[0.0], [4.0]]), np.array([0, 1])),
    "selected": Examples(np.array([[8.0], [12.0]]), np.array([0, 0])),
    "target": Examples(np.array([[100.0], [200.0], [300.0], [400.0]])),
}
KEY = np.zeros(2, np.uint32)
SURVEYED = np.array([[0.6, 0.4], [0.9, 0.1], [0.3, 0.7], [0.8, 0.2]], np.float32)


def uidm(labeled=True, **settings):
    return build("uidm", labeled=labeled, uidm={"ratio": 0.75, "per_class": 1} | settings)


def mix(method, batch=BATCH):
    """The inputs that the network is given, and outputs in which it answers (3/4, 1/4) to all."""
    mixed, extras = method.compose(KEY, {name: batch[name] for name in method.streams})
    answers = {n: forward([[0.75] * len(x)], labels=labels) for n, (x, labels) in mixed.items()}
    inputs = {name: examples.inputs.ravel().tolist() for name, examples in mixed.items()}
    return inputs, outputs(extras=extras, **answers)


def refresh(method):
    survey = mock.Mock(return_value=mock.Mock(probabilities=SURVEYED, embedding=np.eye(4)))
    round_ = mock.Mock(survey=survey, progress=0.0, labels=None, rng=np.random.default_rng(0))
    return method.refresh(round_), survey


def cross_entropy(first_class):
    return first_class * log(4 / 3) + (1 - first_class) * log(4)


def test_hybrid_mixup_mixes_trusted_images_with_the_rest():
    inputs, answers = mix(uidm())
    assert inputs["hybrid"] == [25, 53, 81, 109]
    # 3 of 4 trusted labels are the first class, and the guess 3/4 sharpens to 9/10.
    expected = cross_entropy(0.75 * 0.75 + 0.25 * 0.9)
    assert value(uidm(), "hybrid_loss", answers) == pytest.approx(expected)


def test_self_mixup_stays_within_each_group():
    inputs, answers = mix(uidm())
    assert inputs["self"] == [1, 3, 9, 11, 175, 175, 275, 375]
    labels = np.array([0.75, 0.25, 1, 1, 0.9, 0.9, 0.9, 0.9])
    assert value(uidm(), "self_loss", answers) == pytest.approx(np.mean((labels - 0.75) ** 2))
    _, weight, schedule = uidm().terms["self_loss"]
    assert [weight * schedule(p) for p in (0.0, 0.5)] == pytest.approx([2, 200], rel=1e-5)


def test_the_entropy_constraint_reads_unmixed_images():
    inputs, _ = mix(uidm())
    assert inputs["target"] == [100, 200, 300, 400]
    answers = outputs(target=forward([[0.75, 0.25]]))
    assert value(uidm(), "entropy_loss", answers) == pytest.approx(0.5623351 - log(2), rel=1e-5)
    assert uidm(entropy_weight=0.0).terms["entropy_loss"].weight == 0


def test_no_gradient_flows_through_the_guessed_labels():
    _, answers = mix(uidm())

    def loss(target):
        changed = outputs(extras=answers.extras, **answers.batches | {"target": target})
        return sum(uidm().terms[name].fn(changed).sum() for name in ("hybrid_loss", "self_loss"))

    assert not np.any(jax.jit(jax.grad(loss))(answers.target).logits)


def test_the_ratio_is_drawn_from_beta_and_weighs_the_trusted_side():
    method = build("uidm", batch_size=2000, uidm={"beta_a": 2.0, "beta_b": 0.5})
    trusted = Examples(np.ones((2000, 1)), np.zeros(2000, int))
    batch = {"selected": trusted, "target": Examples(np.zeros((2000, 1)))}
    ratios = np.asarray(jax.jit(method.compose)(KEY, batch)[0]["hybrid"].inputs)
    assert (ratios.mean(), ratios.std()) == pytest.approx((0.8, 0.2138), abs=0.015)


def test_selection_splits_the_target_and_labels_the_selected():
    choices, survey = refresh(uidm(repeats=7))
    assert survey.call_args.args[:3] == ("target", 7, 2)  # n_r passes on each of two views
    assert choices["selected"].allowed.tolist() == [False, True, True, False]
    assert choices["selected"].labels.tolist() == [0, 0, 1, 0]
    assert choices["target"].allowed.tolist() == [True, False, False, True]


def test_without_hybrid_mixup_trusted_images_train_unmixed():
    method = uidm(hybrid_mixup=False)
    inputs, answers = mix(method)
    assert inputs["hybrid"] == [0, 4, 8, 12]
    assert value(method, "hybrid_loss", answers) == pytest.approx(cross_entropy(0.75))


def test_without_self_mixup():
    method = uidm(self_mixup=False)
    assert set(mix(method)[0]) == {"target", "hybrid"}
    assert set(method.terms) == {"entropy_loss", "hybrid_loss"}


def test_without_selection_only_labelled_images_are_trusted():
    method = uidm(selection=False)
    assert refresh(method)[0]["target"].allowed.all()
    assert mix(method)[0]["hybrid"] == [25, 53]
    assert set(uidm(labeled=False, selection=False).terms) == {"entropy_loss", "self_loss"}


def test_without_labels_the_selected_fill_the_batch():
    sizes = {name: stream.size for name, stream in uidm(labeled=False).streams.items()}
    assert sizes == {"selected": 4, "target": 4}


def test_soft_labels_come_from_the_selection_pass():
    method = uidm(soft_labels=True)
    for choice in refresh(method)[0].values():
        np.testing.assert_array_equal(choice.labels, SURVEYED)
    soft = {
        "selected": BATCH["selected"]._replace(labels=SURVEYED[1:3]),
        "target": BATCH["target"]._replace(labels=SURVEYED),
    }
    expected = cross_entropy(0.75 * (1 + 0 + 0.9 + 0.3) / 4 + 0.25 * 0.65)
    assert value(method, "hybrid_loss", mix(method, BATCH | soft)[1]) == pytest.approx(expected)


def test_sharpening_can_be_turned_off():
    method = uidm(sharpen=1.0)
    assert value(method, "hybrid_loss", mix(method)[1]) == pytest.approx(cross_entropy(0.75))
