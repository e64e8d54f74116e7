"""ENT: confident predictions on the target (Grandvalet and Bengio 2005)."""

from ml_collections import ConfigDict

from bum_jax.losses import prediction_entropy
from bum_jax.methods.base import Method, Problem, Term
from bum_jax.methods.source_only import supervised, with_target

ENTROPY_WEIGHT = 0.1  # as in MME, whose baseline this is


def ent(config: ConfigDict, problem: Problem) -> Method:
    entropy = Term(lambda outputs: prediction_entropy(outputs.target.logits[0]), ENTROPY_WEIGHT)
    return with_target(config, supervised(config, problem)).with_terms(entropy_loss=entropy)
