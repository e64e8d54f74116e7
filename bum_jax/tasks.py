"""The papers' adaptation tasks as data settings, for the argument in `--config FILE.py:TASK`."""

import re
from typing import Any

from bum_jax.errors import UserError


def digit_task(task: str) -> dict[str, Any]:
    """Adapts between the training sets and scores the target's test set; shots are a seeded draw.

    >>> digit_task("usps-mnist-1")["data.monitor"]
    'mnist:test'
    """
    source, target, shots = _parts(task)
    return {
        "data.source": f"{source}:train",
        "data.target": f"{target}:train",
        "data.monitor": f"{target}:test",
    } | ({"data.shots": shots} if shots else {})


def photo_task(collection: str, task: str) -> dict[str, Any]:
    """Scores the unlabelled target images themselves; 1 or 3 shots come from MME's lists."""
    source, target, shots = _parts(task)
    domain = f"{collection}/{target}"
    unlabeled = f"{domain}:unlabeled{shots}" if shots else domain
    return {
        "data.source": f"{collection}/{source}",
        "data.target": unlabeled,
        "data.monitor": unlabeled,
    } | ({"data.labeled": f"{domain}:labeled{shots}"} if shots else {})


def _parts(task: str) -> tuple[str, str, int]:
    if not (match := re.fullmatch(r"(\w+)-(\w+)(?:-(\d+))?", task)):
        raise UserError(f"{task!r} is not a task. Write SOURCE-TARGET or SOURCE-TARGET-SHOTS")
    return match[1], match[2], int(match[3] or 0)
