"""The library's default recipe: no config at all, on ordinary and on awkward targets."""

from functools import cache, partial
from typing import Any

import numpy as np

import bum_jax
from bum_jax.data import Dataset, open_data
from experiments.runner.experiment import Experiment

_OFFICE = {"A": "office31/amazon", "W": "office31/webcam", "D": "office31/dslr"}
_ROWS: dict[str, dict[str, Any]] = {
    "Source only": {"method": "source_only"},
    "train": {"method": "bum"},
    "adapt": {"method": "uidm"},
}
_TRUST = ("accuracy", "ece", "error_auroc", "confidence_auroc")
_open = cache(open_data)


def _task(source: Any, target: Any, scored: Any = None) -> dict[str, Any]:
    return {"data.source": source, "data.target": target, "data.monitor": scored or target}


def _office(*pairs: str) -> dict[str, dict[str, Any]]:
    return {f"{s}→{t}": _task(_OFFICE[s], _OFFICE[t]) for s, t in pairs}


def _first_classes(count: int, name: str, seed: int) -> Dataset:
    data = _open(name)
    return data.subset(data.labels < count).with_classes(data.classes[:count])


def _long_tail(name: str, seed: int) -> Dataset:
    """Classes, in a seeded order, keep from all down to a twentieth of their images."""
    data, rng = _open(name), np.random.default_rng(seed)
    kept = 20.0 ** -rng.permutation(np.linspace(0, 1, len(data.classes)))
    return data.subset(rng.random(len(data)) < kept[data.labels])


def _sample(count: int, name: str, seed: int) -> Dataset:
    return _open(name).subset(np.random.default_rng(seed).permutation(len(_open(name)))[:count])


def _suggested(source: str, target: str, seed: int) -> Dataset:
    """One image for each class that the model has, labelled as a person would label it."""
    model, data = bum_jax.train(source, seed=seed), _open(target)
    chosen = bum_jax.suggest(model, target, len(model.classes), seed=seed).paths
    return data.subset(np.isin(data.paths, chosen))


def _listed(name: str) -> dict[str, Any]:
    """MME's three labelled images a class; the rest are the target."""
    source, target = (_OFFICE[letter] for letter in name)
    return _task(source, f"{target}:unlabeled3") | {"data.labeled": f"{target}:labeled3"}


def _budget(choose: Any) -> dict[str, dict[str, Any]]:
    return {label: task | {"data.labeled": choose(task)} for label, task in _office(*_FOUR).items()}


def _shifted_digits(change: Any) -> dict[str, Any]:
    return _task("usps:train", partial(change, "mnist:train"), partial(change, "mnist:test"))


_FOUR = ("AW", "AD", "WA", "DA")
_A, _W = _OFFICE["A"], _OFFICE["W"]
_SMALL_FINE_TUNING = {
    "method": "uidm",
    "steps": 280,
    "rounds": 3,
    "stages.pretrain": 200 / 280,
    "model.backbone": "resnet18",
    "model.frozen": False,
    "model.image_size": 112,
}
_ADAPT = {"adapt": _ROWS["adapt"]}

EXPERIMENTS = [
    Experiment(
        "defaults_digits",
        "Digits",
        {
            "USPS→MNIST": _task("usps:train", "mnist:train", "mnist:test"),
            "MNIST→USPS": _task("mnist:train", "usps:train", "usps:test"),
        },
        _ROWS,
        metrics=_TRUST,
        note="Scored on the test sets. The defaults were developed mostly on USPS→MNIST.",
    ),
    Experiment(
        "defaults_colour_digits",
        "Grey digits to colour",
        {"MNIST→MNIST-M": _task("mnist:train", "mnist_m:train", "mnist_m:test")},
        {name: _ROWS[name] for name in ("Source only", "train")},
        note="The first 10,000 training and 2,000 test images of MNIST-M. The source-only model "
        "is a grey one, which never meets a dark digit on a light ground. With painting, "
        "`train`'s source stage alone gives 90.7 (seed 0). Painting and "
        "`uidm.abstain` were developed on this task, with seed 0.",
    ),
    Experiment(
        "defaults_office31",
        "Office-31 on frozen DINOv2-small",
        _office(*_FOUR),
        _ROWS,
        metrics=_TRUST,
        note="The defaults were developed on these four tasks.",
    ),
    Experiment(
        "defaults_office31_3shot",
        "Office-31 with three labels a class",
        {f"{pair[0]}→{pair[1]}": _listed(pair) for pair in _FOUR},
        _ADAPT,
        note="The lists are MME's (Saito et al. 2019); the labelled images are not scored.",
    ),
    Experiment(
        "defaults_fine_tuned",
        "Fine-tuning ResNet-18, cut down to fit two cores",
        {"A→W": (_task(_A, _W), _SMALL_FINE_TUNING)},
        {
            "Source only": {"method": "source_only"},
            "BUM": {"method": "bum", "steps": 200, "stages.pretrain": 0.0, "stages.refine": 0.0},
            "UIDM": {"uidm.views": 0},
        },
        seeds=1,
        note="112-pixel crops. Source only and BUM take 200 steps; UIDM adds 80 to the former.",
    ),
    Experiment(
        "defaults_shifted_office31",
        "Awkward photo targets",
        {
            "A→W 31→10": _task(_A, partial(_first_classes, 10, _W)),
            "W→A 31→10": _task(_W, partial(_first_classes, 10, _A)),
            "A→W 31→25": _task(_A, partial(_first_classes, 25, _W)),
            "A→W 25→25(+6)": _task(
                partial(_first_classes, 25, _A), _W, partial(_first_classes, 25, _W)
            ),
            "W→A 20:1": _task(_W, partial(_long_tail, _A)),
            "A→W 50 images": _task(_A, partial(_sample, 50, _W)),
        }
        | _office("AA", "DW", "WD"),
        _ROWS,
        note="Classes missing or unknown, a long tail, a tiny target, and little or no shift. "
        "D↔W steered no setting; the others were in view during development.",
    ),
    Experiment(
        "defaults_shifted_digits",
        "Awkward digit targets",
        {
            "USPS→MNIST 10→6": _shifted_digits(partial(_first_classes, 6)),
            "USPS→MNIST 20:1": _shifted_digits(_long_tail),
            "USPS→MNIST 50 images": _task(
                "usps:train", partial(_sample, 50, "mnist:train"), "mnist:test"
            ),
            "USPS→USPS": _task("usps:train", "usps:train", "usps:test"),
        },
        _ROWS,
    ),
    Experiment(
        "defaults_random_labels",
        "`adapt` with 31 labels, chosen at random",
        _budget(lambda task: partial(_sample, 31, task["data.target"])),
        _ADAPT,
    ),
    Experiment(
        "defaults_suggested_labels",
        "`adapt` with 31 labels, chosen by `bum suggest`",
        _budget(lambda task: partial(_suggested, task["data.source"], task["data.target"])),
        _ADAPT,
        note="Both tables score the whole target, the labelled images included.",
    ),
    Experiment(
        "defaults_ablations",
        "What each part of `adapt` is worth on photos",
        _office("AW", "WA") | {"W→A 31→10": _task(_W, partial(_first_classes, 10, _A))},
        {
            name: _ROWS["adapt"] | change
            for name, change in {
                "defaults": {},
                "no neighbours": {"uidm.neighbours": 0},
                "no majority needed": {"uidm.majority": 0.0},
                "no missed classes": {"uidm.missed_classes": False},
                "a fixed selection count": {"uidm.share": 0.0},
                "equal class shares": {"uidm.class_shares": "equal"},
                "no class means": {"class_means": 0.0},
            }.items()
        },
        metrics=("accuracy", "error_auroc"),
    ),
]
