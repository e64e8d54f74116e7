"""BUM on Office-Home with AlexNet (Table 3). It needs --config.model.weights=alexnet.pth."""

from bum_jax import presets
from bum_jax.tasks import photo_task


def get_config(task: str = "art-clipart") -> presets.Preset:
    return presets.BUM_OBJECTS | photo_task("office_home", task)
