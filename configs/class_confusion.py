"""Minimum class confusion (Jin et al. 2020): a loss of your own, which joins any method."""

import jax

from bum_jax.methods import Outputs


def class_confusion(outputs: Outputs) -> jax.Array:
    p = jax.nn.softmax(outputs.target.logits.mean(0) / 2.5)
    entropy = jax.scipy.special.entr(jax.lax.stop_gradient(p)).sum(1)
    confusion = (p.T * (1 + jax.numpy.exp(-entropy))) @ p
    return 1 - (confusion.diagonal() / (confusion.sum(1) + 1e-12)).mean()


def get_config() -> dict:
    return {"losses.class_confusion": {"fn": class_confusion, "weight": 1.0, "schedule": "ramp"}}
