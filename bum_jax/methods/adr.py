"""ADR: adversarial dropout regularisation (Saito et al. 2018).

The classifier makes two dropout samples disagree on the target, and the features make them agree.
Gradient reversal takes the place of the paper's alternating updates.
"""

from jax import Array
from ml_collections import ConfigDict

from bum_jax.errors import UserError
from bum_jax.losses import reverse_gradient, schedules, symmetric_divergence
from bum_jax.methods.base import Method, Outputs, Problem, Term
from bum_jax.methods.source_only import supervised, with_target

AGREEMENT_WEIGHT = 1.0


def _agreement(outputs: Outputs) -> Array:
    first, second = outputs.classify(reverse_gradient(outputs.target.features), outputs.key, 2)
    return -symmetric_divergence(first, second)


def adr(config: ConfigDict, problem: Problem) -> Method:
    if not config.model.dropout:
        raise UserError("adr compares two dropout samples. Set model.dropout above 0.")
    method = with_target(config, supervised(config, problem))
    return method.with_terms(agreement=Term(_agreement, AGREEMENT_WEIGHT, schedules.ramp))
