"""What the rivals that never train on source labels build on."""

from ml_collections import ConfigDict

from bum_jax.methods.base import Method, Problem
from bum_jax.methods.source_only import label_term, labeled_stream, with_target
from bum_jax.models.weights import is_classifier


def source_free(config: ConfigDict, problem: Problem) -> Method:
    """A target batch, cross-entropy on any labelled target images, and a fixed classifier."""
    streams = labeled_stream(config, problem)
    terms = {f"{name}_loss": label_term(config, name) for name in streams}
    return with_target(config, Method(streams, terms, trains=lambda name: not is_classifier(name)))
