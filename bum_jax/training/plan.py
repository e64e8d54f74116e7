"""From a resolved config to the stages that the loop runs."""

import math
from collections.abc import Mapping

from ml_collections import ConfigDict

from bum_jax.errors import UserError
from bum_jax.methods import METHODS, Problem, with_user_terms
from bum_jax.methods.step import Learner
from bum_jax.models.backbones import BACKBONES
from bum_jax.models.network import Network
from bum_jax.models.weights import Weights, is_parameter
from bum_jax.training.devices import Devices
from bum_jax.training.loop import Stage
from bum_jax.training.optimizer import make_optimizer


def plan_stages(
    config: ConfigDict,
    network: Network,
    weights: Weights,
    sizes: Mapping[str, int],
    devices: Devices,
) -> list[Stage]:
    """The method, after source training and before UIDM where the config asks for those.

    Args:
        weights: the weights that the stages may train; a frozen trunk's are left out.
        sizes: the number of images in the source, target and labeled pools.
    """
    stages, planned, share_so_far = [], 0, 0.0
    for name, share in _shares(config).items():
        needs = METHODS[name].needs
        visible = {pool: n for pool, n in sizes.items() if needs != "target" or pool != "source"}
        if name == "source_only" and config.method != name:
            visible = {"source": sizes["source"]}
        problem = _problem(network, weights, visible)
        method = METHODS[name].build(config, problem)
        if name == config.method:
            method = with_user_terms(method, config, problem)
        if not any(map(method.trains, problem.parameters)):
            raise UserError(
                f"{name} has nothing to train in this model"
                + (
                    " while its trunk is frozen. Set model.frozen=False." * config.model.frozen
                    or "."
                )
            )
        learner = Learner(
            method,
            network,
            make_optimizer(config.optimizer, _pretrained_names(network, weights).__contains__),
            config.model.frozen,
            config.model.freeze_batch_norm,
            devices.share,
            devices.average,
        )
        epoch = math.ceil(sizes["target" if needs == "target" else "source"] / config.batch_size)
        share_so_far += share
        steps = (
            round(config.steps * share_so_far) - planned if config.steps else config.epochs * epoch
        )
        planned += steps
        if steps:
            rounds = config.rounds or math.ceil(steps / epoch)
            stages.append(Stage(name, learner, steps, rounds, adapts=needs != "source"))
    return stages


def _shares(config: ConfigDict) -> dict[str, float]:
    """Each stage's method, and its share of the steps."""
    needs = METHODS[config.method].needs
    first = config.stages.pretrain if config.method != "source_only" else 0.0
    last = config.stages.refine if needs == "both" else 0.0
    if first + last >= 1:
        raise UserError("stages.pretrain and stages.refine must add up to less than 1.")
    shares = [("source_only", first), (config.method, 1 - first - last), ("uidm", last)]
    return {name: share for name, share in shares if share}


def _problem(network: Network, weights: Weights, sizes: Mapping[str, int]) -> Problem:
    features = len(weights["head/params/classifier/kernel"])
    parameters = tuple(filter(is_parameter, weights))
    return Problem(network.architecture.classes, features, sizes, parameters)


def _pretrained_names(network: Network, weights: Weights) -> set[str]:
    """The trunk, with AlexNet's and VGG's dense layers, if they started from pretrained weights."""
    backbone = BACKBONES.get(network.architecture.backbone)
    if backbone is None or backbone.pretrained is None:
        return set()
    layers = ("trunk/", *(f"head/params/dense_{i}/" for i in range(len(backbone.hidden))))
    return {name for name in weights if name.startswith(layers)}
