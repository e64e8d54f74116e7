"""UIDM on Office-Home with VGG-16 (Ma et al. 2021, Table 2)."""

from bum_jax import presets
from bum_jax.tasks import photo_task


def get_config(task: str = "real-clipart-1") -> presets.Preset:
    own = {"model.backbone": "vgg16", "uidm.per_class": 5}
    return presets.UIDM_OBJECTS | own | photo_task("office_home", task)
