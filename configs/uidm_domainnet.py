"""UIDM on DomainNet-126 with ResNet-34 (Ma et al. 2021, Tables 1, 3 and 4)."""

from bum_jax import presets
from bum_jax.tasks import photo_task


def get_config(task: str = "real-sketch-1") -> presets.Preset:
    own = {
        "model.backbone": "resnet34",
        "data.validation": 0.02,
        "uidm.per_class": 20,
        "uidm.entropy_weight": 0.0,
    }
    return presets.UIDM_OBJECTS | own | photo_task("domainnet126", task)
