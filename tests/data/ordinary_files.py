"""Makers of the files that people really have, each beside a clean PNG twin."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

# EXIF orientation -> how a camera stored the upright picture.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


class Twins(NamedTuple):
    ordinary: Path
    clean: Path
    lossless: bool


def picture(seed=0, size=(48, 40)):
    """A smooth colour picture with no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def write_pictures(root, *names):
    """A different small picture at each relative path."""
    for seed, name in enumerate(names):
        path = Path(root) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(seed, (12, 10)).save(path)


def write_litter(folder):
    """What operating systems and people leave among images."""
    for name in (".DS_Store", "._photo.jpg", "Thumbs.db", "desktop.ini", "notes.txt"):
        (folder / name).write_bytes(b"\x00\x05\x16\x07 not an image")
    write_pictures(folder, "__MACOSX/copy.png", ".ipynb_checkpoints/copy-checkpoint.png")


def write_ordinary_files(root, image=None):
    """Writes each form of an RGB `image` to root/ordinary, and its twin to root/clean.

    Returns {file name: Twins}. root/ordinary is littered too.
    """
    twins = {}
    for folder in ("ordinary", "clean"):
        (root / folder).mkdir(parents=True)
    write_litter(root / "ordinary")
    for name, stored, shown, options in _forms(image or picture()):
        lossy = ".jp" in name.lower() or "quality" in options
        twins[name] = Twins(root / "ordinary" / name, root / "clean" / f"{name}.png", not lossy)
        stored.save(twins[name].ordinary, **options)
        shown.convert("RGB").save(twins[name].clean)
    return twins


def _forms(rgb):
    """(file name, the image stored, the image a viewer shows, options for saving)."""
    jpeg = {"quality": 98, "subsampling": 0}
    for name in ("plain.bmp", "plain.tif", "UPPER.PNG", "UPPER.TIFF", "a b, ü 猫.png", "=1+1.png"):
        yield name, rgb, rgb, {}
    yield "plain.jpg", rgb, rgb, jpeg
    yield "PROGRESSIVE.JPEG", rgb, rgb, {**jpeg, "progressive": True}
    yield "lossless.webp", rgb, rgb, {"lossless": True}
    yield "lossy.webp", rgb, rgb, {"quality": 98}
    yield "really_png.bmp", rgb, rgb, {"format": "PNG"}
    large = rgb.resize((rgb.width * 12, rgb.height * 12), Image.Resampling.BICUBIC)
    yield "large.jpg", large, large, jpeg

    grey = rgb.convert("L")
    yield "grey.png", grey, grey, {}
    yield "grey.jpg", grey, grey, jpeg
    yield "one_bit.png", grey.convert("1"), grey.convert("1"), {}
    deep = np.asarray(grey).astype(np.uint16) * 257
    yield "16_bit.png", Image.fromarray(deep), grey, {}
    yield "16_bit.tif", Image.fromarray(deep), grey, {}
    yield "16_bit_big_endian.tif", Image.fromarray(deep.astype(">u2")), grey, {}
    yield "float.tif", Image.fromarray(np.asarray(grey, np.float32) / 255), grey, {}
    yield "cmyk.tif", rgb.convert("CMYK"), rgb, {}
    yield "cmyk.jpg", rgb.convert("CMYK"), rgb, jpeg

    palette = rgb.quantize(200)
    yield "palette.png", palette, palette, {}
    yield "palette.gif", palette, palette, {}
    keyed = np.where(np.asarray(palette)[..., None] == 0, 255, np.asarray(palette.convert("RGB")))
    yield "palette_alpha.png", palette, Image.fromarray(keyed.astype(np.uint8)), {"transparency": 0}
    yield "opaque_alpha.png", rgb.convert("RGBA"), rgb, {}
    corner = (0, 0, rgb.width // 4, rgb.height // 4)
    for name, opaque, clear in (("alpha.png", rgb, (0,) * 4), ("grey_alpha.png", grey, (0, 0))):
        stored, shown = opaque.convert(opaque.mode + "A"), opaque.copy()
        stored.paste(clear, corner)
        shown.paste("white", corner)
        yield name, stored, shown, {}

    for orientation, turn in STORED_AS.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        yield f"exif_{orientation}.jpg", rgb.transpose(turn), rgb, {**jpeg, "exif": exif}
        if orientation == 6:
            yield "exif.png", rgb.transpose(turn), rgb, {"exif": exif}
            yield "exif.tif", rgb.transpose(turn), rgb, {"exif": exif}
            yield "exif.webp", rgb.transpose(turn), rgb, {"exif": exif, "lossless": True}
