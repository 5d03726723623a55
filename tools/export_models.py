"""Put the five models that Lanewise is tested and measured on into a folder, as ONNX files.

    make models        # or: python tools/export_models.py FOLDER

The weights come from Hugging Face. The classifiers are timm's own definitions, exported by PyTorch
with a free batch and image size. A file that is already there is kept.
"""

import argparse
import shutil
import sys
import warnings
from pathlib import Path
from unittest.mock import MagicMock

from huggingface_hub import hf_hub_download

CLASSIFIERS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenetv3": "timm/mobilenetv3_large_100.ra_in1k",
    "efficientnet_b0": "timm/efficientnet_b0.ra_in1k",
}
NAMES = [*CLASSIFIERS, "minilm"]


def stand_in_for_torchvision() -> None:
    """Let timm be imported without torchvision, which would pin a build of PyTorch of its own.

    timm uses it to prepare images and to freeze layers. No model here computes anything with it.
    """
    absent = MagicMock(FrozenBatchNorm2d=type("FrozenBatchNorm2d", (), {}))
    for module in ("", ".datasets", ".ops.misc", ".transforms", ".transforms.functional"):
        sys.modules[f"torchvision{module}"] = absent


def export_classifier(repository: str, path: Path) -> None:
    stand_in_for_torchvision()
    import timm
    import torch

    model = timm.create_model(f"hf-hub:{repository}", pretrained=True, exportable=True).eval()
    # The TorchScript exporter is deprecated, but it is quick and wrote most of the files in use.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            model,
            (torch.zeros(1, 3, 224, 224),),
            path,
            input_names=["x"],
            output_names=["logits"],
            dynamic_axes={"x": {0: "batch", 2: "height", 3: "width"}, "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in NAMES:
        path = folder / f"{name}.onnx"
        if not path.exists():
            # An interrupted export must not leave a file that the next one would keep.
            partial = path.with_suffix(".partial")
            if name in CLASSIFIERS:
                export_classifier(CLASSIFIERS[name], partial)
            else:
                source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
                shutil.copyfile(source, partial)
            partial.replace(path)
        print(path)


if __name__ == "__main__":
    main()
