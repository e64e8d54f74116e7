"""The adversary that tells the domains apart."""

import flax.linen as nn
from jax import Array


class Discriminator(nn.Module):
    """A ReLU network from [B, D] inputs to [B] logits, high for the source."""

    widths: tuple[int, ...] = (500, 500)

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.widths:
            x = nn.relu(nn.Dense(width)(x))
        return nn.Dense(1)(x)[..., 0]
