"""UIDM between USPS and MNIST on LeNet. The paper has no digit task."""

from bum_jax import presets
from bum_jax.tasks import digit_task


def get_config(task: str = "usps-mnist-1") -> presets.Preset:
    return presets.UIDM_DIGITS | digit_task(task)
