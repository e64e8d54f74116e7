"""Models and runs that earlier releases saved still open, whole."""

import shutil
from pathlib import Path

import numpy as np

import bum_jax
from bum_jax.training import checkpoints

FIXTURES = Path(__file__).parent / "fixtures"
TOY = np.load(FIXTURES / "toy.npz")
SETTINGS = {"steps": 8, "batch_size": 8, "samples": 3, "rounds": 2, "guard": False}


def test_a_model_of_format_1_predicts_what_it_did():
    model = bum_jax.load(FIXTURES / "run_v1/model")
    assert model.classes == ("across", "box", "down")
    predicted = model.predict(TOY["images"]).probabilities
    np.testing.assert_allclose(predicted, TOY["probabilities"], atol=1e-4)


def test_a_run_of_format_1_resumes_to_the_model_that_it_made(tmp_path):
    run = shutil.copytree(FIXTURES / "run_v1", tmp_path / "run")
    shutil.rmtree(run / "model")
    assert checkpoints.load_latest(run / "checkpoints")[0] == 6
    model = bum_jax.adapt(FIXTURES / "run_v1/before", TOY["images"], config=SETTINGS, out=run)
    predicted = model.predict(TOY["images"]).probabilities
    np.testing.assert_allclose(predicted, TOY["probabilities"], atol=0.02)
