"""UIDM on Office-31 with a frozen DINOv2-small trunk, which a CPU can afford."""

from bum_jax import presets
from bum_jax.tasks import photo_task


def get_config(task: str = "webcam-amazon-1") -> presets.Preset:
    return presets.UIDM_FROZEN | photo_task("office31", task)
