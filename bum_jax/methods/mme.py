"""MME: the classifier raises the target's entropy and the features lower it (Saito et al. 2019)."""

from jax import Array
from ml_collections import ConfigDict

from bum_jax.errors import UserError
from bum_jax.losses import prediction_entropy, reverse_gradient
from bum_jax.methods.base import Method, Outputs, Problem, Term
from bum_jax.methods.source_only import supervised, with_target

MME_DEFAULTS = {"model.classifier": "cosine"}
ENTROPY_WEIGHT = 0.1


def _minimax_entropy(outputs: Outputs) -> Array:
    logits = outputs.classify(reverse_gradient(outputs.target.features), outputs.key, 1)
    return -prediction_entropy(logits[0])


def mme(config: ConfigDict, problem: Problem) -> Method:
    if config.model.classifier != "cosine":
        raise UserError(
            "mme moves class prototypes, which only the cosine classifier has. "
            "Set model.classifier=cosine."
        )
    method = with_target(config, supervised(config, problem))
    return method.with_terms(minimax_entropy=Term(_minimax_entropy, ENTROPY_WEIGHT))
