import os
import socket

import pytest

REAL_DATA_DIR = os.environ.get("BUM_DATA_DIR")


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """An empty cache, no data folder, and no host but this one."""
    monkeypatch.setenv("BUM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("BUM_DATA_DIR", raising=False)
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        if host != "127.0.0.1":
            pytest.fail(f"The test reached for {host}.")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    """An empty $BUM_DATA_DIR."""
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("BUM_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def real_data(monkeypatch):
    if not REAL_DATA_DIR:
        pytest.skip("needs $BUM_DATA_DIR")
    monkeypatch.setenv("BUM_DATA_DIR", REAL_DATA_DIR)
