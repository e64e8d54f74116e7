"""UIDM on Office-31 with AlexNet (Table 2). It needs --config.model.weights=alexnet.pth."""

from bum_jax import presets
from bum_jax.tasks import photo_task


def get_config(task: str = "webcam-amazon-1") -> presets.Preset:
    own = {"model.backbone": "alexnet", "model.image_size": 227, "uidm.per_class": 3}
    return presets.UIDM_OBJECTS | own | photo_task("office31", task)
