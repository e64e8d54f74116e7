"""Every experiment, under its heading in docs/results.md."""

from experiments.definitions import bum, defaults, tuning, uidm

SECTIONS = {
    "The defaults": defaults.EXPERIMENTS,
    "BUM (Wen et al. 2019), with the paper presets": bum.EXPERIMENTS,
    "UIDM (Ma et al. 2021), with the paper presets": uidm.EXPERIMENTS,
    "Choosing settings without target labels": tuning.EXPERIMENTS,
}
