"""The PyTorch side. It runs in its own environment and imports neither JAX nor bum_jax."""
