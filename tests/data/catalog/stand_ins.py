"""Tiny files laid out as the real data sets' are."""

import bz2
import gzip
import struct

import numpy as np

DIGITS = [3, 0, 9]


def digit_images(*shape):
    return np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)


def write_mnist(folder):
    images = digit_images(28, 28, 1)
    folder.mkdir(exist_ok=True)
    for prefix in ("train", "t10k"):
        pixels = struct.pack(">4I", 2051, 3, 28, 28) + images.tobytes()
        labels = struct.pack(">2I", 2049, 3) + bytes(DIGITS)
        (folder / f"{prefix}-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels))
        (folder / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    return images


def write_usps_table(folder):
    images = digit_images(16, 16, 1)
    folder.mkdir(exist_ok=True)
    table = np.column_stack([DIGITS, images.reshape(3, -1) / 127.5 - 1])
    np.savetxt(folder / "zip.test.gz", table, fmt="%.3f")
    return images


def write_usps_libsvm(folder):
    images = digit_images(16, 16, 1)
    folder.mkdir(exist_ok=True)
    lines = [
        f"{digit + 1} " + " ".join(f"{i}:{v / 127.5 - 1:.6f}" for i, v in enumerate(image.flat, 1))
        for digit, image in zip(DIGITS, images, strict=True)
    ]
    (folder / "usps.t.bz2").write_bytes(bz2.compress(" \n".join(lines).encode()))
    return images


def write_svhn(folder):
    from scipy.io import savemat

    images = digit_images(32, 32, 3)
    folder.mkdir(exist_ok=True)
    savemat(folder / "test_32x32.mat", {"X": images.transpose(1, 2, 3, 0), "y": [[3], [10], [9]]})
    return images
