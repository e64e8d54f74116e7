"""The demo's two domains, made from what matplotlib and scikit-learn already ship."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

SIDE = 28
_FONTS = ("DejaVuSans*", "DejaVuSerif*", "STIXGeneral*", "cm[rb]10*", "cmss10*", "cmtt10*")


def printed_digits() -> tuple[np.ndarray, np.ndarray]:
    """White digits on black in matplotlib's fonts, at several weights: uint8 images and labels."""
    import matplotlib

    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    files = sorted(file for pattern in _FONTS for file in folder.glob(f"{pattern}.ttf"))
    images, labels = [], []
    for file in (file for file in files if "Display" not in file.name):  # those have no digits
        font = ImageFont.truetype(file, 64)
        for stroke in range(4):
            for digit in range(10):
                page = Image.new("L", (128, 128))
                ImageDraw.Draw(page).text((32, 16), str(digit), 255, font, stroke_width=stroke)
                glyph = ImageOps.pad(page.crop(page.getbbox()), (SIDE - 4, SIDE - 4))
                images.append(np.pad(np.asarray(glyph), 2))
                labels.append(digit)
    return np.stack(images), np.array(labels)


def handwritten_digits() -> tuple[np.ndarray, np.ndarray]:
    """The 1,797 8×8 digits of Alpaydin and Kaynak (1998): uint8 images and labels."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return np.rint(digits.images * (255 / 16)).astype(np.uint8), digits.target
