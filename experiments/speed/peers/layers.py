"""Our networks in PyTorch, built from our flat weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Weights = dict[str, np.ndarray]


def parameter(array: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(np.array(array, order="C")))


def numbered(weights: Weights, prefix: str) -> list[str]:
    """The layers whose names start with `prefix`, in order."""
    return sorted({name.rpartition("/")[0] for name in weights if name.startswith(prefix)})


def pixels(images: Tensor, mean: Any = 0.5, std: Any = 0.5) -> Tensor:
    """uint8 [B, H, W, C] as a normalised, channels-last [B, C, H, W]."""
    return (images * (1 / (255 * std))).sub_(mean / std).permute(0, 3, 1, 2)


def _onednn(x: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")


# The compiler accepts oneDNN's product only under a name that it does not know.
torch.library.define("peer::product", "(Tensor x, Tensor weight) -> Tensor")
torch.library.impl("peer::product", "cpu", _onednn)
torch.library.register_fake("peer::product", lambda x, weight: x.new_empty(len(x), len(weight)))


def product(x: Tensor, weight: Tensor) -> Tensor:
    """x @ weight.T on oneDNN. PyTorch's own uses MKL, which runs at half speed on AMD."""
    return (torch.ops.peer.product if torch.compiler.is_compiling() else _onednn)(x, weight)


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return product(x, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = context.saved_tensors
        return product(gradient, weight.T), product(gradient.T, x.T)


class OneDnnLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        y = (_OneDnnProduct.apply if torch.is_grad_enabled() else product)(x, self.weight)
        return y if self.bias is None else y + self.bias


def linear(weights: Weights, name: str, onednn: bool = False) -> nn.Linear:
    kernel, bias = weights[f"{name}/kernel"], weights.get(f"{name}/bias")
    layer = (OneDnnLinear if onednn else nn.Linear)(*kernel.shape, bias=False)
    layer.weight, layer.bias = parameter(kernel.T), None if bias is None else parameter(bias)
    return layer


def batch_norm(weights: Weights, name: str, kind: type[nn.Module]) -> nn.Module:
    layer, statistics = kind(len(weights[f"{name}/bias"])), name.replace("params", "batch_stats")
    layer.weight, layer.bias = (parameter(weights[f"{name}/{x}"]) for x in ("scale", "bias"))
    layer.running_mean = parameter(weights[f"{statistics}/mean"]).data
    layer.running_var = parameter(weights[f"{statistics}/var"]).data
    return layer


class FlattenChannelsLast(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def digit_features(weights: Weights, onednn: bool = False) -> nn.Sequential:
    """`lenet` or `digit_net`, with the head's layers up to its one dropout."""
    layers: list[nn.Module] = []
    for name in numbered(weights, "trunk/params/conv"):
        kernel, bias = weights[f"{name}/kernel"], weights.get(f"{name}/bias")
        conv = nn.Conv2d(*kernel.shape[2:], len(kernel), bias=False)
        conv.weight = parameter(kernel.transpose(3, 2, 0, 1))
        conv.bias = None if bias is None else parameter(bias)
        layers += [conv, nn.MaxPool2d(2)]
        if bias is None:
            layers.append(batch_norm(weights, name.replace("conv", "norm"), nn.BatchNorm2d))
        layers.append(nn.ReLU())
    layers.append(FlattenChannelsLast())
    if "head/params/narrow/kernel" in weights:
        layers.append(linear(weights, "head/params/narrow", onednn))
        layers.append(batch_norm(weights, "head/params/norm", nn.BatchNorm1d))
    else:
        layers += [linear(weights, "head/params/dense_0", onednn), nn.ReLU()]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def classifier(weights: Weights) -> nn.Linear:
    return linear(weights, "head/params/classifier")


def discriminator(weights: Weights, onednn: bool = False) -> nn.Sequential:
    *hidden, last = numbered(weights, "adversary/")
    layers = [layer for name in hidden for layer in (linear(weights, name, onednn), nn.ReLU())]
    return nn.Sequential(*layers, linear(weights, last), nn.Flatten(0))


def reverse_gradient(x: Tensor, scale: float) -> Tensor:
    return torch.lerp(x.detach(), x, -scale)


def coin_flips(*shape: int) -> Tensor:
    """uint8 zeros and ones, eight from each 64 random bits: far cheaper than `bernoulli`."""
    count = torch.Size(shape).numel()
    words = torch.empty(-(-count // 8), dtype=torch.int64).random_()
    return words.view(torch.uint8)[:count].view(shape) & 1
