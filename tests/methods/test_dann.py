from math import log, tanh

import jax
import numpy as np
import pytest

from tests.methods.by_hand import build, forward, outputs


@pytest.mark.parametrize("name", ["dann", "bum"])
@pytest.mark.parametrize(("progress", "ramp"), [(0, 0), (0.1, tanh(0.5))])
def test_the_discriminator_descends_the_domain_loss_and_the_features_climb_it(name, progress, ramp):
    term = build(name, adversary={"weight": 2.0}, bum={"threshold": 2.0}).terms["domain_loss"]

    def loss(weight, source, target):
        batches = {"source": forward([[0.5]], source), "target": forward([[0.5]], target)}
        return term.fn(outputs(progress, lambda x: weight * x[:, 0], **batches))

    # D(x) = σ(x log 3) gives the source's feature 1 the chance 3/4, and the target's −2 1/10.
    value, (of_weight, of_source, of_target) = jax.jit(jax.value_and_grad(loss, (0, 1, 2)))(
        log(3), np.array([[1.0]]), np.array([[-2.0]])
    )
    assert (term.weight, term.schedule(np.float32(progress))) == (1, 1)
    assert value == pytest.approx(-log(3 / 4) - log(9 / 10))
    assert of_weight == pytest.approx(-1 / 4 - 2 / 10)  # so D grows steeper, whatever λ is
    # Descent moves the source's feature down and the target's up, towards each other.
    assert of_source.item() == pytest.approx(2 * ramp * log(3) / 4, rel=1e-5)
    assert of_target.item() == pytest.approx(-2 * ramp * log(3) / 10, rel=1e-5)


def test_dann_draws_both_domains_and_one_dropout_sample():
    method = build("dann")
    assert (list(method.streams), method.samples) == (["source", "target"], 1)
    assert (list(method.terms), method.adversary.inputs) == (["source_loss", "domain_loss"], 1)
