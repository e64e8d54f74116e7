"""Runs the exported model in this folder: `python predict.py IMAGE ...` prints a JSON line each.

It needs jax, flatbuffers and pillow. `model.call` takes uint8 [batch, height, width, 1 or 3] of
any size, and returns `probabilities` [batch, classes] and, for each image, `label` (a position in
export.json's `classes`), `confidence`, `entropy`, `variance` and `mutual_information`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageOps


def read_image(path: str, architecture: dict[str, Any]) -> np.ndarray:
    """An 8-bit image file's [side, side, channels] pixels, as `bum predict` reads them."""
    side = architecture["resize"]
    with Image.open(path) as file:
        if not architecture["full_decode"]:
            file.draft(None, (2 * side, 2 * side))  # a large JPEG decodes at a reduced scale
        upright = ImageOps.exif_transpose(file).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    # The model would do the rest itself, but it compiles once for each shape that it is given.
    image = image.convert("L" if len(architecture["mean"]) == 1 else "RGB")
    image = image.resize((side, image.height), Image.Resampling.BILINEAR)
    return np.atleast_3d(image.resize((side, side), Image.Resampling.BILINEAR))


def main(folder: Path, paths: list[str]) -> None:
    about = json.loads((folder / "export.json").read_text("utf-8"))
    model = jax.export.deserialize(bytearray((folder / "model.jaxexport").read_bytes()))
    for path in paths:
        results = model.call(read_image(path, about["architecture"])[None])
        row = {name: values[0].tolist() for name, values in results.items()}
        print(json.dumps({"path": path} | row | {"label": about["classes"][row["label"]]}))


if __name__ == "__main__":
    main(Path(__file__).parent, sys.argv[1:])
