import re

import jax
import jax.numpy as jnp
import pytest

from bum_jax.errors import UserError
from bum_jax.models.backbones import BACKBONES, get_backbone


def traced(name, side):
    trunk = BACKBONES[name].trunk(dtype=jnp.bfloat16)
    return jax.eval_shape(
        lambda: trunk.init_with_output(jax.random.key(0), jnp.zeros((2, side, side, 3)))
    )


# The originals' parameter counts, less the layers after the trunk and DINOv2's mask token.
@pytest.mark.parametrize(
    ("name", "parameters", "width"),
    [
        ("alexnet", 2_469_696, 9216),
        ("vgg16", 14_714_688, 25088),
        ("resnet18", 11_176_512, 512),
        ("resnet34", 21_284_672, 512),
        ("resnet50", 23_508_032, 2048),
        ("dinov2_small", 22_056_192, 384),
        ("dinov2_base", 86_579_712, 768),
    ],
)
def test_trunks_have_their_originals_size_and_keep_float32(name, parameters, width):
    features, variables = traced(name, 126)
    assert features.shape == (2, width)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == parameters
    assert all(leaf.dtype == jnp.float32 for leaf in jax.tree.leaves((features, variables)))


@pytest.mark.parametrize(
    ("name", "side", "message"),
    [
        ("dinov2_small", 128, "multiple of 14"),
        ("alexnet", 32, "too small"),
        ("alexnet", 4, "too small"),
        ("vgg16", 28, "too small"),
    ],
)
def test_unusable_image_sizes_are_named(name, side, message):
    with pytest.raises(UserError, match=message):
        traced(name, side)


def test_hub_defaults_are_pinned_to_commits():
    for backbone in BACKBONES.values():
        if backbone.pretrained and backbone.pretrained.hub:
            assert re.fullmatch(r"hf:.+/.+@[0-9a-f]{40}", backbone.pretrained.hub)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("ResNet-34", "resnet34"), ("DINOv2", "dinov2_small"), ("dinov2-base", "dinov2_base")],
)
def test_other_spellings_are_accepted(spelling, name):
    assert get_backbone(spelling) is BACKBONES[name]


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(UserError, match="Did you mean 'resnet50'"):
        get_backbone("resnet500")
