import os
import tempfile
from pathlib import Path

# Before JAX starts. One cache for the whole suite lets tests share compiled programs.
os.environ.setdefault(
    "BUM_CACHE_DIR", str(Path(tempfile.gettempdir()) / f"bum-tests-{os.getuid()}")
)

import jax
import pytest
from hypothesis import settings

import bum_jax
from tests.toy import QUICK, toy_domain

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def source():
    return toy_domain(0)


@pytest.fixture(scope="session")
def target():
    return toy_domain(1, shifted=True)


@pytest.fixture(scope="session")
def source_model(source):
    """A small classifier of the toy source."""
    return bum_jax.train(source, steps=40, config=QUICK)


@pytest.fixture(scope="module")
def quick_compiles():
    """Halves the time to compile. Results under it differ from others by rounding."""
    earlier = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", earlier)
