"""The defaults that depend on the method, the images and the hardware."""

from typing import Any

from ml_collections import ConfigDict

from bum_jax.config import fill
from bum_jax.data import Domains
from bum_jax.methods import METHODS
from bum_jax.models.backbones import BACKBONES, backbone_name
from bum_jax.models.network import CUSTOM
from bum_jax.training.devices import has_accelerator, has_fast_bfloat16

SMALL_IMAGE = 48  # pixels; up to here a small net trained from scratch suits the data

_COMMON: dict[str, Any] = {
    "batch_size": 64,
    "guard": False,
    "calibrate": False,
    "bum.class_shares": "equal",
    "label_smoothing": 0.1,
    "model.bottleneck": 256,
    "model.batch_norm": True,
    "model.dropout": 0.5,
    "model.classifier": "linear",
    "model.input_dropout": False,
    "model.normalize_features": False,
    "model.freeze_batch_norm": False,
    "augment.scale": 0.0,
    "augment.stretch": 0.0,
    "augment.shear": 0.0,
    "augment.rotate": 0.0,
    "augment.shift": 0.0,
    "augment.flip": False,
    "augment.colour": 0.0,
    "augment.invert": 0.0,
    "augment.erase": 0.0,
    "augment.views": 2,
    "optimizer.name": "adam",
    "optimizer.learning_rate": 1e-3,
    "optimizer.momentum": 0.9,
    "optimizer.weight_decay": 0.0,
    "optimizer.schedule": "cosine",
    "adversary.widths": (500, 500),
    "bum.class_temperature": 1.8,
    "uidm.per_class": 5,
    "uidm.share": 0.9,
    "uidm.views": 2,
    "uidm.neighbours": 10,
    "uidm.class_shares": "estimated",
    "uidm.entropy_weight": 1.0,
    "uidm.alpha": 200.0,
}
_FROM_SCRATCH: dict[str, Any] = {
    "steps": 3000,
    "rounds": 10,
    "model.hidden": (),
    "optimizer.learning_rate": 3e-3,
    "augment.scale": 0.35,
    "augment.stretch": 0.25,
    "augment.shear": 0.25,
    "augment.rotate": 10.0,
    "augment.shift": 0.07,
}
_FROZEN: dict[str, Any] = {
    "steps": 1000,
    "rounds": 10,
    "model.input_dropout": True,
    "model.normalize_features": True,
    "augment.flip": True,
}
_FINE_TUNED: dict[str, Any] = {
    "steps": 2000,
    "rounds": 10,
    "batch_size": 32,
    "augment.flip": True,
    "optimizer.name": "sgd",
    "optimizer.learning_rate": 1e-2,
    "optimizer.momentum": 0.9,
    "optimizer.weight_decay": 5e-4,
    "optimizer.schedule": "inverse_decay",
    "adversary.widths": (1024, 1024),
}


def resolve(config: ConfigDict, domains: Domains) -> None:
    """Gives a value to each setting that has none. `config.method` must be set."""
    model = config.model
    model.backbone = model.backbone or _choose_backbone(domains)
    if model.backbone != CUSTOM:
        model.backbone = backbone_name(model.backbone)
    backbone = BACKBONES.get(model.backbone)
    pretrained = bool(backbone and backbone.pretrained)
    size = model.image_size or (backbone.image_size if backbone else typical_image(domains)[0])
    # The methods that keep the classifier fixed need some other layer to train.
    head_can_adapt = model.bottleneck != 0 or bool(model.hidden)
    too_slow = not has_accelerator() or model.backbone.startswith("dinov2")
    fill(config, {"model.frozen": pretrained and too_slow and head_can_adapt})

    small = not pretrained and size <= SMALL_IMAGE
    recipe = _COMMON | (_FROZEN if model.frozen else _FROM_SCRATCH if small else _FINE_TUNED)
    recipe |= {
        "model.image_size": size,
        "model.resize": size if small or model.frozen else round(size * 256 / 224),
        "model.precision": "bfloat16" if pretrained and has_fast_bfloat16() else "float32",
        "data.validation": 0.0,
        "stages.pretrain": 0.0,
        "stages.refine": 0.0,
    }
    if pretrained and backbone:
        recipe["model.hidden"] = backbone.hidden
    recipe.setdefault("model.hidden", ())
    entry = METHODS[config.method]
    if domains.source is not None and entry.needs != "both":
        recipe["data.validation"] = 0.1
        recipe["stages.pretrain"] = 0.5 if entry.needs == "target" else 0.0
    recipe |= entry.defaults
    if config.epochs:
        recipe |= {"steps": None, "rounds": None}
    fill(config, recipe)


def typical_image(domains: Domains) -> tuple[int, int]:
    """The source's usual side, and 3 channels if either domain has colour."""
    present = [
        data.typical_image() for data in (domains.source, domains.target) if data is not None
    ]
    return present[0][0], max(channels for _, channels in present)


def _choose_backbone(domains: Domains) -> str:
    side, channels = typical_image(domains)
    if side <= SMALL_IMAGE:
        return "lenet" if channels == 1 else "digit_net"
    return "dinov2_base" if has_accelerator() else "dinov2_small"
