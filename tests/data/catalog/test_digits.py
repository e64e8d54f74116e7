import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from bum_jax.data import ImageFormat, open_data
from bum_jax.data.catalog import digits
from bum_jax.errors import UserError
from tests.data.catalog import stand_ins


def write_mnist_m(folder):
    images = stand_ins.digit_images(32, 32, 3)
    (folder / "mnist_m_test").mkdir(parents=True)
    for i, image in enumerate(images):
        Image.fromarray(image).save(folder / f"mnist_m_test/{i}.png")
    (folder / "mnist_m_test_labels.txt").write_text("0.png 3\n1.png 0\n2.png 9\n")
    shutil.make_archive(folder, "gztar", folder.parent, folder.name)
    return images


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("mnist", stand_ins.write_mnist),
        ("usps", stand_ins.write_usps_table),
        ("usps", stand_ins.write_usps_libsvm),
        ("svhn", stand_ins.write_svhn),
        ("mnist_m", write_mnist_m),
    ],
)
def test_reads_the_users_copy_once_and_without_tfds(data_dir, monkeypatch, name, write):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    images = write(data_dir / name)
    for _ in range(2):
        dataset = open_data(f"{name}:test")
        assert [dataset.classes[label] for label in dataset.labels] == ["3", "0", "9"]
        format = ImageFormat(*images.shape[2:])
        np.testing.assert_array_equal(dataset.load([0, 1, 2], format), images)
        monkeypatch.setitem(digits.DIGIT_SETS, name, None)


def test_a_damaged_copy_is_named_even_after_a_good_one_was_cached(data_dir):
    stand_ins.write_mnist(data_dir / "mnist")
    open_data("mnist:test")
    file = data_dir / "mnist/t10k-images-idx3-ubyte.gz"
    file.write_bytes(file.read_bytes()[:99])
    with pytest.raises(UserError, match=r"t10k-images.* is damaged"):
        open_data("mnist:test")


def test_a_csv_can_point_into_the_catalog(here, data_dir):
    stand_ins.write_mnist(data_dir / "mnist")
    (here / "shots.csv").write_text("path,label\nmnist:train#2,9\n")
    assert open_data("shots.csv").digests() == open_data("mnist:train").digests()[2:]


@pytest.mark.parametrize(
    ("spec", "message"),
    [("mnist", "mnist:train"), ("office31/webcm", "office31/webcam"), ("mnist_m:test", "put it")],
)
def test_mistakes(spec, message):
    with pytest.raises(UserError, match=message):
        open_data(spec)


@pytest.mark.parametrize(
    ("spec", "count", "first"), [("mnist:test", 10_000, [7, 2, 1]), ("usps:test", 2007, [9, 6, 3])]
)
def test_real_digits(real_data, spec, count, first):
    dataset = open_data(spec)
    assert (len(dataset), dataset.labels[:3].tolist()) == (count, first)
