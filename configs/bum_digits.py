"""BUM between USPS and MNIST on LeNet (Wen et al. 2019, Table 1)."""

from bum_jax import presets
from bum_jax.tasks import digit_task


def get_config(task: str = "usps-mnist") -> presets.Preset:
    return presets.BUM_DIGITS | digit_task(task)
