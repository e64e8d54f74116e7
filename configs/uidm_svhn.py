"""UIDM from SVHN to MNIST on the three-convolution net. The paper has no digit task."""

from bum_jax import presets
from bum_jax.tasks import digit_task


def get_config(task: str = "svhn-mnist-1") -> presets.Preset:
    own = {"model.backbone": "digit_net"}
    return presets.UIDM_DIGITS | own | digit_task(task)
