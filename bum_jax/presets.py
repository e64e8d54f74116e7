"""The papers' published settings, as dotted dictionaries that the files in `configs/` combine.

They state every choice in which the defaults differ, so better defaults never move them.
"""

from typing import Any

Preset = dict[str, Any]

_PLAIN: Preset = {
    "label_smoothing": 0.0,
    "data.validation": 0.0,
    "model.dropout": 0.5,
    "model.classifier": "linear",
    "model.batch_norm": False,
    "augment.scale": 0.0,
    "augment.stretch": 0.0,
    "augment.shear": 0.0,
    "augment.rotate": 0.0,
    "augment.shift": 0.0,
    "augment.colour": 0.0,
    "augment.invert": 0.0,
}
_DIGIT_VIEWS: Preset = {"augment.scale": 0.3, "augment.shift": 0.07, "augment.flip": False}
_NESTEROV: Preset = {
    "optimizer.name": "sgd",
    "optimizer.learning_rate": 0.01,
    "optimizer.pretrained_rate": 0.1,
    "optimizer.momentum": 0.9,
    "optimizer.weight_decay": 5e-4,
    "optimizer.schedule": "inverse_decay",
}
_FINE_TUNING: Preset = {
    "model.frozen": False,
    "model.resize": 256,
    "model.image_size": 224,
    "model.bottleneck": 256,
    "augment.flip": True,
    "batch_size": 32,
}

BUM: Preset = _PLAIN | {
    "method": "bum",
    "samples": 12,
    "stages.pretrain": 0.0,
    "bum.temperature": 1.5,
    "bum.class_temperature": 1.8,
    "bum.threshold": 0.2,
    "bum.gap_weight": 0.25,
}
BUM_DIGITS: Preset = (
    BUM
    | _DIGIT_VIEWS
    | {
        "steps": 12000,
        "batch_size": 64,
        "model.backbone": "lenet",
        "model.hidden": (500,),
        "model.bottleneck": 0,
        "adversary.widths": (500, 500),
        "optimizer.name": "adam",
        "optimizer.learning_rate": 1e-3,
        "optimizer.momentum": 0.5,
        "optimizer.weight_decay": 1e-5,
        "optimizer.schedule": "cosine",
    }
)
BUM_OBJECTS: Preset = (
    BUM
    | _NESTEROV
    | _FINE_TUNING
    | {
        "steps": 10000,
        "model.backbone": "alexnet",
        "model.image_size": 227,
        "adversary.widths": (1024, 1024),
    }
)

UIDM: Preset = (
    _PLAIN
    | _NESTEROV
    | {
        "method": "uidm",
        "batch_size": 32,
        "label_smoothing": 0.1,
        "data.validation": 0.1,
        "stages.keep_best": True,
        "model.bottleneck": 256,
        "model.batch_norm": True,
        "uidm.repeats": 5,
        "uidm.alpha": 200.0,
        "uidm.entropy_weight": 1.0,
    }
)
UIDM_DIGITS: Preset = (
    UIDM
    | _DIGIT_VIEWS
    | {
        "steps": 4000,
        "rounds": 10,
        "model.backbone": "lenet",
        "model.hidden": (),
        "augment.rotate": 10.0,
        "uidm.per_class": 20,
    }
)
UIDM_OBJECTS: Preset = UIDM | _FINE_TUNING | {"epochs": 30, "model.classifier": "cosine"}
