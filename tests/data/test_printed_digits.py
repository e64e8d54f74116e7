import numpy as np

from bum_jax.data.printed_digits import handwritten_digits, printed_digits


def test_every_font_draws_ten_different_digits():
    images, labels = printed_digits()
    assert len(images) >= 400
    assert (labels.reshape(-1, 10) == np.arange(10)).all()
    assert all(len(np.unique(ten, axis=0)) == 10 for ten in images.reshape(-1, 10, 28 * 28))


def test_handwriting_spans_the_pixel_range():
    images, labels = handwritten_digits()
    assert (images.shape, images.min(), images.max(), labels.max()) == ((1797, 8, 8), 0, 255, 9)
