"""Compares every backbone with its PyTorch original. Needs torchvision, timm and transformers.

python -m experiments.parity [BACKBONE ...]    print the table; fail above 1e-3
python -m experiments.parity --record          rewrite the outputs that the tests expect
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import timm
import torch
import torchvision
import transformers
from torchvision.models.resnet import BasicBlock, ResNet

from bum_jax.models.backbones import BACKBONES
from bum_jax.models.pretrained import load_pretrained
from tests.models import seeded_checkpoints as seeded

TOLERANCE = 1e-3
CLASSES = 5


def torch_outputs(model: torch.nn.Module, images: np.ndarray) -> np.ndarray:
    with torch.no_grad():
        outputs = model.eval()(torch.from_numpy(images).permute(0, 3, 1, 2))
    return getattr(outputs, "pooler_output", outputs).numpy()


def seed_weights(model: torch.nn.Module) -> dict[str, list[int]]:
    """Fills the model with seeded values, and returns its tensors' shapes."""
    shapes = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
    model.load_state_dict(
        {k: torch.from_numpy(v) for k, v in seeded.seeded_tensors(shapes).items()}
    )
    return shapes


def original(name: str, scratch: Path) -> tuple[torch.nn.Module, str]:
    """The PyTorch model, and the `weights` that give ours the same values."""
    origin = BACKBONES[name].pretrained
    if origin.hub is None:
        model = torchvision.models.get_model(name)
        seed_weights(model)
        torch.save(model.state_dict(), scratch / "seeded.pth")
        return model, str(scratch / "seeded.pth")
    address = origin.hub.removeprefix("hf:")
    if origin.family == "dinov2":
        repo, revision = address.split("@")
        return transformers.Dinov2Model.from_pretrained(repo, revision=revision), ""
    return timm.create_model(f"hf-hub:{address}", pretrained=True), ""


def compare(names: list[str]) -> float:
    """Prints one row for each backbone and size, and returns the worst float32 error."""
    print(
        "| Backbone | Weights | Side | Relative error | Cosine in bfloat16 |\n|---|---|---|---|---|"
    )
    worst = 0.0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            model, weights = original(name, Path(scratch))
            pretrained = load_pretrained(name, weights)
        # timm's VGG has no adaptive pooling, so the recorded outputs cover its other sizes.
        for side in (224,) if name == "vgg16" else (224, 126):
            images = seeded.seeded_images(side, side)
            expected = torch_outputs(model, images)
            wide, narrow = (
                seeded.flax_outputs(BACKBONES[name], pretrained, images, dtype)
                for dtype in ("float32", "bfloat16")
            )
            error = seeded.relative_error(wide, expected)
            cosine = torch.cosine_similarity(torch.tensor(narrow), torch.tensor(expected)).min()
            kind = "seeded" if weights else "real"
            print(f"| `{name}` | {kind} | {side} | {error:.1e} | {cosine:.5f} |", flush=True)
            worst = np.maximum(worst, error)
    return worst


def miniatures() -> dict[str, tuple[torch.nn.Module, tuple[int, int]]]:
    """The twins of `seeded.MINIATURES` by "backbone/library", each with an input size."""
    linear, hidden = torch.nn.Linear, seeded.HIDDEN
    alexnet, vgg = torchvision.models.alexnet(), torchvision.models.vgg16()
    for model, places in ((alexnet, (1, 4, 6)), (vgg, (0, 3, 6))):
        widths = (model.classifier[places[0]].in_features, hidden, hidden, CLASSES)
        for index, place in enumerate(places):
            model.classifier[place] = linear(*widths[index : index + 2])

    timm_vgg = timm.create_model("vgg16")
    timm_vgg.pre_logits.fc1 = torch.nn.Conv2d(512, hidden, 7)
    timm_vgg.pre_logits.fc2 = torch.nn.Conv2d(hidden, hidden, 1)
    timm_vgg.head.fc = linear(hidden, CLASSES)

    config = transformers.Dinov2Config(
        hidden_size=128, num_hidden_layers=2, num_attention_heads=2, image_size=518, patch_size=14
    )
    timm_dinov2 = timm.create_model(
        "vit_small_patch14_dinov2", embed_dim=128, depth=2, num_heads=2, num_classes=CLASSES
    )
    return {
        "alexnet/torchvision": (alexnet, (127, 160)),
        "vgg16/torchvision": (vgg, (32, 64)),
        "vgg16/timm": (timm_vgg, (32, 32)),
        "resnet18/torchvision": (ResNet(BasicBlock, seeded.BLOCKS, CLASSES), (64, 75)),
        "resnet50/timm": (
            timm.create_model("resnet50", layers=seeded.BLOCKS, num_classes=CLASSES),
            (40, 33),
        ),
        "dinov2_small/transformers": (transformers.Dinov2Model(config), (56, 70)),
        "dinov2_small/timm": (timm_dinov2, (518, 518)),
    }


def record() -> None:
    cases = {}
    for case, (model, size) in miniatures().items():
        shapes = seed_weights(model)
        outputs = torch_outputs(model, seeded.seeded_images(*size))[:, :CLASSES].tolist()
        cases[case] = {"size": size, "outputs": outputs, "shapes": shapes}
        if isinstance(model, transformers.PreTrainedModel):
            # Saved files name the same tensors differently from state_dict().
            tensors = seeded.seeded_tensors(shapes)
            with tempfile.TemporaryDirectory() as folder:
                model.save_pretrained(folder)
                saved = safetensors.numpy.load_file(Path(folder) / "model.safetensors")
            names = {tensor.tobytes(): name for name, tensor in saved.items()}
            renamed = {names[tensors[name].tobytes()]: shape for name, shape in shapes.items()}
            cases[f"{case}-saved"] = cases[case] | {"shapes": renamed}
    lines = [f"{json.dumps(case)}: {json.dumps(values)}" for case, values in cases.items()]
    seeded.RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    pretrained = [name for name, backbone in BACKBONES.items() if backbone.pretrained]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("backbones", nargs="*", default=pretrained)
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    if arguments.record:
        record()
    elif not compare(arguments.backbones) <= TOLERANCE:
        sys.exit(f"A backbone differs from its original by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
