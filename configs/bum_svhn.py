"""BUM from SVHN to MNIST (Table 1), on the three-convolution net in place of LeNet."""

from bum_jax import presets
from bum_jax.tasks import digit_task


def get_config(task: str = "svhn-mnist") -> presets.Preset:
    own = {"model.backbone": "digit_net"}
    return presets.BUM_DIGITS | own | digit_task(task)
