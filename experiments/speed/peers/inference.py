"""MC dropout from uint8 pixels to the four results of `Model.predict`.

Every maker also returns its results under our dropout `masks`, which are [T, width] coin flips.
"""

import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from experiments.speed.peers import layers
from experiments.speed.peers.layers import Weights

Contender = tuple[Callable[[], object], list[np.ndarray]]


def _summarize(logits: Tensor) -> tuple[Tensor, ...]:
    """[T, K, B], since vector instructions need the long axis last."""
    logs = logits.log_softmax(1)
    each = logs.exp()
    mean = each.mean(0)
    entropy = -(mean * mean.clamp_min(1e-38).log()).sum(0)
    variance = (each - mean).square().mean(0).sum(0)
    return mean.T, entropy, variance, entropy + (each * logs).sum(1).mean(0)


@torch.no_grad()
def in_chunks(function: Callable, images: np.ndarray, chunk: int) -> list[np.ndarray]:
    parts = [function(part) for part in torch.from_numpy(images).split(chunk)]
    return [torch.cat(column).numpy() for column in zip(*parts, strict=True)]


def compile_frozen(function: Callable) -> Callable:
    torch._inductor.config.freezing = True  # packs the weights once, and fuses around them
    return torch.compile(function, dynamic=False, fullgraph=True)


def hand_tuned(
    weights: Weights,
    images: np.ndarray,
    masks: np.ndarray,
    chunk: int,
    compiled: bool,
    onednn: bool,
) -> Contender:
    """The trunk once, and our trick: masks that all images share, folded into the classifier."""
    features = layers.digit_features(weights, onednn).eval()
    product = layers.product if onednn else nn.functional.linear
    last = layers.classifier(weights)
    kernel, bias = 2 * last.weight.detach(), last.bias.detach()[:, None]

    def summaries(part: Tensor, kernels: Tensor) -> tuple[Tensor, ...]:
        logits = product(kernels.flatten(0, 1), features(layers.pixels(part)))
        return _summarize(logits.view(*kernels.shape[:2], -1) + bias)

    function = compile_frozen(summaries) if compiled else summaries

    def predict(kept: Tensor) -> list[np.ndarray]:
        kernels = kept[:, None] * kernel
        return in_chunks(lambda part: function(part, kernels), images, chunk)

    return lambda: predict(layers.coin_flips(*masks.shape)), predict(torch.from_numpy(masks))


def _library(
    sample: Callable, dropout: nn.Module, images: np.ndarray, masks: np.ndarray, chunk: int
) -> Contender:
    def predict() -> list[np.ndarray]:
        return in_chunks(lambda part: _summarize(sample(layers.pixels(part))), images, chunk)

    ours = itertools.cycle(2.0 * torch.from_numpy(masks))
    with dropout.register_forward_hook(lambda _, inputs, __: inputs[0] * next(ours)):
        return predict, predict()


def baal(weights: Weights, images: np.ndarray, masks: np.ndarray, chunk: int) -> Contender:
    from baal.bayesian.caching_utils import MCCachingModule
    from baal.bayesian.dropout import Dropout
    from baal.modelwrapper import ModelWrapper, TrainingArgs

    assert chunk < len(images), "the cache would answer from the previous call"
    dropout = Dropout(0.5)
    network = nn.Sequential(*layers.digit_features(weights), dropout, layers.classifier(weights))
    wrapper = ModelWrapper(MCCachingModule(network).eval(), TrainingArgs(replicate_in_memory=False))

    def sample(x: Tensor) -> Tensor:
        return wrapper.predict_on_batch(x, len(masks)).permute(2, 1, 0).contiguous()

    return _library(sample, dropout, images, masks, chunk)


def torch_uncertainty(
    weights: Weights, images: np.ndarray, masks: np.ndarray, chunk: int, compiled: bool
) -> Contender:
    from torch_uncertainty.methods import mc_dropout

    features, dropout = layers.digit_features(weights, onednn=True), nn.Dropout(0.5)
    network = nn.Sequential(
        compile_frozen(features) if compiled else features, dropout, layers.classifier(weights)
    )
    model = mc_dropout(network, len(masks), on_batch=False).eval()

    def sample(x: Tensor) -> Tensor:
        return model(x).view(len(masks), len(x), -1).mT.contiguous()

    return _library(sample, dropout, images, masks, chunk)
