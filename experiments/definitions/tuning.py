"""How near the best setting `bum tune` comes."""

import itertools
from collections.abc import Mapping, Sequence

from experiments.definitions.protocol import OFFICE31, tasks
from experiments.runner.experiment import Experiment, Settings


def _grid(values: Mapping[str, Sequence[float]]) -> dict[str, Settings]:
    rows = (dict(zip(values, row, strict=True)) for row in itertools.product(*values.values()))
    return {", ".join(f"{n.split('.')[-1]} {x}" for n, x in row.items()): row for row in rows}


_NOTE = "Office-31 on a frozen DINOv2-small. Target labels only fill in the table afterwards. "
EXPERIMENTS = [
    Experiment(
        "tune_bum",
        "Reverse validation times neighbour information, with BUM",
        tasks("bum_office31_frozen", OFFICE31),
        _grid(
            {
                "optimizer.learning_rate": (1e-4, 1e-3),
                "adversary.weight": (0.1, 1.0),
                "bum.threshold": (0.2, 1.0),
            }
        ),
        seeds=1,
        note=_NOTE + "These are the trials' models, which train on nine tenths of the source.",
        tuned=True,
    ),
    Experiment(
        "tune_uidm",
        "Neighbour information, with UIDM and no source data",
        tasks("uidm_office31_frozen", OFFICE31),
        _grid(
            {
                "optimizer.learning_rate": (1e-3, 1e-2),
                "uidm.entropy_weight": (0.0, 1.0),
                "uidm.per_class": (3, 20),
            }
        ),
        seeds=1,
        note=_NOTE,
        tuned=True,
    ),
]
