"""DANN in skada as a whole job: FOLDER OUT STEPS reads FOLDER's arrays and saves a model in OUT."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from skada.deep import DANN
from torch import Tensor, nn

from experiments.speed.peers import layers

BATCH = 64  # of each domain


class LeNet(nn.Module):
    def __init__(self, weights: layers.Weights) -> None:
        super().__init__()
        self.features = layers.digit_features(weights, onednn=True)
        self.classifier = layers.classifier(weights)

    def forward(self, images: Tensor, sample_weight: Any = None) -> Tensor:
        hidden = self.features(layers.pixels(images))
        return self.classifier(2 * hidden * layers.coin_flips(*hidden.shape))


class Adversary(nn.Module):
    """The discriminator behind a gradient reversal that ramps up, as ours does."""

    def __init__(self, weights: layers.Weights, steps: int) -> None:
        super().__init__()
        self.layers = layers.discriminator(weights, onednn=True)
        self.ramp = iter(np.tanh(5 * np.arange(steps) / steps).tolist())

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(layers.reverse_gradient(features, next(self.ramp)))


def main(folder: Path, out: Path, steps: int) -> None:
    torch.set_flush_denormal(True)
    source, target, start = (np.load(folder / f"{x}.npz") for x in ("source", "target", "start"))
    images = np.concatenate([source["images"], target["images"]])
    size = len(images) // 2
    model = LeNet(start)
    net = DANN(
        model,
        "features",
        domain_classifier=Adversary(start, steps),
        domain_criterion=nn.BCEWithLogitsLoss(),
        batch_size=BATCH,
        max_epochs=steps * BATCH // size,
        train_split=None,
        optimizer=torch.optim.Adam,
        lr=1e-3,
        optimizer__betas=(0.5, 0.999),
        optimizer__weight_decay=1e-5,
        optimizer__fused=True,
        verbose=0,
    )
    labels = np.concatenate([source["labels"], np.full(size, -1)])
    net.fit(images, labels, sample_domain=np.repeat([1, -1], size))
    assert sum(len(epoch["batches"]) for epoch in net.history) == steps
    out.mkdir()
    torch.save(model.state_dict(), out / "model.pt")


def predicted(folder: str, out: str, images: np.ndarray) -> np.ndarray:
    """The classes that a finished job's model gives `images`."""
    model = LeNet(np.load(Path(folder) / "start.npz"))
    model.load_state_dict(torch.load(Path(out) / "model.pt"))
    with torch.no_grad():
        hidden = model.features(layers.pixels(torch.from_numpy(images)))
        return model.classifier(hidden).argmax(1).numpy()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
