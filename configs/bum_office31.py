"""BUM on Office-31 with AlexNet (Table 2). It needs --config.model.weights=alexnet.pth."""

from bum_jax import presets
from bum_jax.tasks import photo_task


def get_config(task: str = "amazon-webcam") -> presets.Preset:
    return presets.BUM_OBJECTS | photo_task("office31", task)
