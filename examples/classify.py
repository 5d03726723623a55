"""Name what a photograph shows, with a ResNet-18 that is built from operators and no ONNX file.

    make classify                       # or: pip install ".[examples]"
    make classify ARGS=photograph.jpg

The weights (47 MB, from the timm project, Apache 2.0) come from the Hugging Face Hub. The default
photographs come with scikit-image: a cat, by Stefan van der Walt, and a coffee, by Rachel Michetti
(both CC0).
"""

import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from skimage import data

import lanewise as lw

MODEL = "timm/resnet18.a1_in1k"
# That model does not name ImageNet's classes. This one's configuration does.
LABELS = "microsoft/resnet-50"
SIDE = 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
STATISTICS = {"mean": "running_mean", "var": "running_var", "gamma": "weight", "beta": "bias"}


def resnet18(tensors: dict[str, np.ndarray]) -> lw.Model:
    """Written layer by layer. `compile` folds each norm, sum and ReLU into its convolution."""

    def convolve(x: lw.Symbol, convolution: str, norm: str, stride: int = 1) -> lw.Symbol:
        weights = tensors[f"{convolution}.weight"]
        x = lw.conv2d(x, weights, stride=stride, padding=weights.shape[-1] // 2)
        statistics = {ours: tensors[f"{norm}.{theirs}"] for ours, theirs in STATISTICS.items()}
        return lw.batch_norm(x, **statistics, epsilon=1e-5)

    def block(x: lw.Symbol, name: str, stride: int) -> lw.Symbol:
        y = lw.activate(convolve(x, f"{name}.conv1", f"{name}.bn1", stride), "relu")
        if stride > 1:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return lw.activate(convolve(y, f"{name}.conv2", f"{name}.bn2") + x, "relu")

    graph = lw.Graph()
    pixels = graph.input("pixels", ("batch", "height", "width", 3), "uint8")
    x = ((pixels / 255.0 - MEAN) / DEVIATION).transpose(0, 3, 1, 2)
    x = lw.activate(convolve(x, "conv1", "bn1", stride=2), "relu")
    x = lw.pool2d(x, "max", 3, stride=2, padding=1)
    for layer, stride in enumerate((1, 2, 2, 2), start=1):
        x = block(block(x, f"layer{layer}.0", stride), f"layer{layer}.1", 1)
    x = lw.global_pool(x, "mean", keepdims=False)
    logits = lw.fully_connected(x, tensors["fc.weight"], tensors["fc.bias"])
    graph.output("probabilities", lw.softmax(logits))
    return graph.compile()


def photographs(paths: list[str]) -> dict[str, Image.Image]:
    if paths:
        return {path: ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths}
    return {
        "chelsea.png": Image.fromarray(data.chelsea()),
        "coffee.png": Image.fromarray(data.coffee()),
    }


def main() -> None:
    images = photographs(sys.argv[1:])
    model = resnet18(load_file(hf_hub_download(MODEL, "model.safetensors")))
    labels = json.loads(Path(hf_hub_download(LABELS, "config.json")).read_bytes())["id2label"]

    pixels = np.stack([ImageOps.fit(image, (SIDE, SIDE)) for image in images.values()])
    results = model.run({"pixels": pixels})["probabilities"]

    for name, probabilities in zip(images, results, strict=True):
        print(name)
        for index in np.argsort(-probabilities)[:3]:
            print(f"  {probabilities[index]:6.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    main()
