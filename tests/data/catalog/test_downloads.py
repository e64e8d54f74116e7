import hashlib
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from bum_jax.cache import cache_dir
from bum_jax.data import open_data
from bum_jax.data.catalog import digits, photos
from bum_jax.data.catalog.files import Remote, obtain
from bum_jax.errors import UserError
from tests.data.catalog import stand_ins
from tests.data.ordinary_files import write_pictures


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        output.write(source.read(3 if self.path.endswith("?cut") else -1))

    def log_message(self, *args):
        pass


@pytest.fixture
def url(here):
    """A loopback server of the working directory."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_downloads_once_from_the_first_mirror_that_works(here, url, monkeypatch):
    stand_ins.write_usps_libsvm(here)
    md5 = hashlib.md5((here / "usps.t.bz2").read_bytes()).hexdigest()
    monkeypatch.setitem(digits.MIRRORS, "usps", (url + "dead/", url))
    monkeypatch.setitem(digits.CHECKSUMS, ("usps", "test"), {"usps.t.bz2": md5})
    assert len(open_data("usps:test")) == 3
    (here / "usps.t.bz2").unlink()
    assert len(open_data("usps:test")) == 3


@pytest.mark.parametrize(
    ("path", "checksum", "cause"),
    [("gone", None, "not found"), ("file?cut", None, "3 of 10"), ("file", "0" * 32, "checksum")],
)
def test_a_failure_leaves_nothing_and_says_where_a_copy_goes(
    here, url, data_dir, path, checksum, cause
):
    (here / "file").write_bytes(b"0123456789")
    with pytest.raises(UserError, match=f"{cause}.*Put a copy at {data_dir}/set/file"):
        obtain(Remote("set/file", (url + path,), checksum))
    assert not list(cache_dir("").iterdir())


def test_domainnet_126_is_the_listed_part_of_the_download(here, url, monkeypatch):
    write_pictures(here, "real/ant/1.jpg", "real/axe/1.jpg", "real/bee/1.jpg")
    shutil.make_archive("real", "zip", here, "real")
    (here / "multi").mkdir()
    (here / "multi/labeled_source_images_real.txt").write_text("real/ant/1.jpg 0\nreal/bee/1.jpg 1")
    sha256 = hashlib.sha256((here / "real.zip").read_bytes()).hexdigest()
    remote = Remote("domainnet126/real.zip", (url + "real.zip",), sha256)
    monkeypatch.setitem(photos.PHOTO_SETS["domainnet126"].downloads, "real", remote)
    monkeypatch.setattr(photos, "LIST_MIRRORS", (url,))
    dataset = open_data("domainnet126/real")
    assert dataset.classes == ("ant", "bee")
    assert dataset.digests() == open_data(["real/ant/1.jpg", "real/bee/1.jpg"]).digests()
