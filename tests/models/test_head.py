import jax
import numpy as np
import pytest

from bum_jax.models.head import Classifier, Head, dropout_mask, unit_length
from bum_jax.models.share import Share

pytestmark = pytest.mark.usefixtures("quick_compiles")

KEY = np.zeros(2, np.uint32)
make_mask = jax.jit(dropout_mask, static_argnums=(1, 2, 3))


@pytest.mark.parametrize("rate", [0.5, 0.2])
def test_training_masks_drop_at_the_rate_and_independently(rate):
    mask = np.asarray(make_mask(KEY, 70, rate, Share(2000)))
    assert np.unique(mask) == pytest.approx([0, 1 / (1 - rate)])
    np.testing.assert_allclose((mask == 0).mean(0), rate, atol=0.05)
    np.testing.assert_allclose(np.corrcoef(mask.T), np.eye(70), atol=0.1)


def test_at_inference_all_examples_share_a_mask():
    assert make_mask(KEY, 70, 0.5, None).shape == (1, 70)


@pytest.mark.parametrize("count", [1, 5], ids=["mask on the features", "mask on the kernel"])
def test_the_linear_classifier(count):
    params = {"kernel": np.array([[1.0, 2.0], [3.0, 4.0]]), "bias": np.array([0.5, 0.0])}
    features, mask = np.tile([3.0, 4.0], (count, 1)), np.array([[2.0, 0.0]])
    logits = Classifier(2, cosine=False).apply({"params": params}, features, mask)
    assert logits.tolist() == [[6.5, 12]] * count


def test_the_cosine_classifier():
    variables = {"params": {"kernel": np.eye(2)}}
    logits = Classifier(2, cosine=True).apply(variables, np.array([[3.0, 4.0]]), np.ones((1, 2)))
    np.testing.assert_allclose(logits, [[0.6 / 0.05, 0.8 / 0.05]], rtol=1e-6)
    assert np.isfinite(jax.jit(jax.grad(lambda x: unit_length(x).sum()))(np.zeros(2))).all()


@pytest.mark.parametrize(("input_dropout", "layers"), [(False, 1), (True, 2)])
def test_each_layer_has_its_own_mask(input_dropout, layers):
    head = Head(512, (512,), 512, False, 0.5, input_dropout, False)
    identity = {"kernel": np.eye(512), "bias": np.zeros(512)}
    variables = {"params": dict.fromkeys(("dense_0", "narrow", "classifier"), identity)}
    outputs = jax.jit(lambda v: head.apply(v, np.ones((8, 512)), KEY, Share(8)))(variables)
    kept = [np.mean(np.asarray(x) > 0) for x in outputs]  # of the features, and of the logits
    assert kept == pytest.approx([0.5**layers, 0.5 ** (layers + 1)], abs=0.025)
