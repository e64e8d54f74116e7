import shutil

import pytest

from tests.training.tiny import EVERY_OTHER_STEP, copying_checkpoints, train


@pytest.fixture(scope="module", autouse=True)
def _quick(quick_compiles):
    pass


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """(A BUM model, a folder with its finished `run` and that run as it was at each even step)."""
    folder = tmp_path_factory.mktemp("undisturbed")
    with copying_checkpoints(folder):
        return train(EVERY_OTHER_STEP, out=folder / "run"), folder


@pytest.fixture
def halfway(undisturbed, tmp_path):
    """That run, with checkpoints of steps 4 and 6 out of 12."""
    return shutil.copytree(undisturbed[1] / "6", tmp_path / "run")
