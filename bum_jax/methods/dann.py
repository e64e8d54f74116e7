"""DANN: features that a domain discriminator can't tell apart (Ganin et al. 2016)."""

import dataclasses

import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from bum_jax.losses import domain_loss, reverse_gradient, schedules
from bum_jax.methods.base import Adversary, Method, Outputs, Problem, Term
from bum_jax.methods.source_only import supervised, with_target
from bum_jax.models.discriminator import Discriminator


def adversarial(config: ConfigDict, base: Method, inputs: int) -> Method:
    """`base` with a target batch, and a discriminator on `inputs` numbers an example."""
    adversary = Adversary(Discriminator(config.adversary.widths), inputs)
    return dataclasses.replace(with_target(config, base), adversary=adversary)


def domain_logits(
    config: ConfigDict, outputs: Outputs, source: Array, target: Array
) -> tuple[Array, Array]:
    """The discriminator's verdicts on both batches, through gradient reversal scaled by λ_adv."""
    scale = config.adversary.weight * schedules.ramp(outputs.progress)
    logits = outputs.discriminate(reverse_gradient(jnp.concatenate([source, target]), scale))
    return logits[: len(source)], logits[len(source) :]


def dann(config: ConfigDict, problem: Problem) -> Method:
    def domain(outputs: Outputs) -> Array:
        features = outputs.source.features, outputs.target.features
        return domain_loss(*domain_logits(config, outputs, *features))

    method = adversarial(config, supervised(config, problem), problem.features)
    return method.with_terms(domain_loss=Term(domain))
