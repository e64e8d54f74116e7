"""Supervised training, which the methods that use source data build on."""

import dataclasses

from jax import Array
from ml_collections import ConfigDict

from bum_jax.losses import cross_entropy
from bum_jax.methods.base import Method, Outputs, Problem, Stream, Term


def labeled_stream(config: ConfigDict, problem: Problem) -> dict[str, Stream]:
    """The labelled target images, at half a batch a step, if there are any."""
    has_labels = "labeled" in problem.sizes
    return {"labeled": Stream("labeled", config.batch_size // 2)} if has_labels else {}


def label_term(config: ConfigDict, batch: str, temperature: float = 1.0) -> Term:
    """Cross-entropy on one batch's labels."""

    def loss(outputs: Outputs) -> Array:
        _, logits, labels = outputs[batch]
        assert labels is not None
        return cross_entropy(logits, labels, temperature, config.label_smoothing)

    return Term(loss)


def supervised(config: ConfigDict, problem: Problem, temperature: float = 1.0) -> Method:
    """Cross-entropy on the source and on any labelled target images (S+T)."""
    streams = {"source": Stream("source", config.batch_size)} | labeled_stream(config, problem)
    terms = {f"{name}_loss": label_term(config, name, temperature) for name in streams}
    return Method(streams, terms)


def with_target(config: ConfigDict, method: Method) -> Method:
    """`method`, drawing an unlabelled target batch too."""
    streams = {**method.streams, "target": Stream("target", config.batch_size)}
    return dataclasses.replace(method, streams=streams)


def source_only(config: ConfigDict, problem: Problem) -> Method:
    """The reference that never adapts."""
    return supervised(config, problem)
