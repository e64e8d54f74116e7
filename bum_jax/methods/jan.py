"""JAN: matching the joint distribution of features and predictions (Long et al. 2017)."""

import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from bum_jax.losses import kernel_discrepancy, schedules, squared_distances
from bum_jax.methods.base import Method, Outputs, Problem, Term
from bum_jax.methods.source_only import supervised, with_target

FEATURE_BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)  # times the batch's mean squared distance
PREDICTION_BANDWIDTH = 1.68


def _joint_discrepancy(outputs: Outputs) -> Array:
    source, target = outputs.source, outputs.target
    apart = squared_distances(jnp.concatenate([source.features, target.features]))
    usual = jax.lax.stop_gradient(apart.sum() / (apart.size - len(apart))) + 1e-12
    features = sum(jnp.exp(-apart / (factor * usual)) for factor in FEATURE_BANDWIDTHS)
    probabilities = jax.nn.softmax(jnp.concatenate([source.logits[0], target.logits[0]]))
    predictions = jnp.exp(-squared_distances(probabilities) / PREDICTION_BANDWIDTH)
    return kernel_discrepancy(features * predictions, len(source.features))


def jan(config: ConfigDict, problem: Problem) -> Method:
    method = with_target(config, supervised(config, problem))
    return method.with_terms(joint_mmd=Term(_joint_discrepancy, schedule=schedules.ramp))
