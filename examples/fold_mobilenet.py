"""Fold every batch norm of a trained MobileNetV3 into its convolution, and check it in float64.

    pip install ".[models]"
    python examples/fold_mobilenet.py

The weights (22 MB, from the timm project, Apache 2.0) come from the Hugging Face Hub.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import lanewise as lw

MODEL = "timm/mobilenetv3_large_100.ra_in1k"
# Epsilon belongs to the trained model but is not stored with it. This is PyTorch's default.
EPSILON = 1e-5
TOLERANCE = 1e-6

# In each of timm's blocks, bn1, bn2 and bn3 follow whichever of these it has, in this order.
EXPANDING_BLOCK = ("conv_pw", "conv_dw", "conv_pwl")
OTHER_BLOCKS = ("conv_stem", "conv", "conv_dw", "conv_pw")

STATISTICS = {"mean": "running_mean", "var": "running_var", "gamma": "weight", "beta": "bias"}


def convolutions_and_norms(tensors: dict[str, np.ndarray]) -> Iterator[tuple[str, str]]:
    for name in sorted(tensors):
        if name.endswith("bn1.running_mean"):
            block = name.removesuffix("bn1.running_mean")
            order = EXPANDING_BLOCK if f"{block}conv_pwl.weight" in tensors else OTHER_BLOCKS
            present = [layer for layer in order if f"{block}{layer}.weight" in tensors]
            for index, layer in enumerate(present, start=1):
                yield f"{block}{layer}", f"{block}bn{index}"


def fold_in_float64(weights, mean, var, gamma, beta):
    factor = gamma / np.sqrt(var.astype(np.float64) + EPSILON)
    return weights * factor[:, None, None, None], beta - mean * factor


def largest_error(got: np.ndarray, exact: np.ndarray) -> float:
    """Relative to each value, down to the smallest that float32 holds at full precision."""
    return np.max(np.abs(got - exact) / np.maximum(np.abs(exact), np.finfo(np.float32).tiny))


def main() -> int:
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    errors = defaultdict(list)
    for convolution, norm in convolutions_and_norms(tensors):
        weights = tensors[f"{convolution}.weight"]
        statistics = {ours: tensors[f"{norm}.{theirs}"] for ours, theirs in STATISTICS.items()}
        kind = "depthwise" if convolution.endswith("_dw") else "conv"

        folded = lw.fuse_batch_norm(weights, **statistics, epsilon=EPSILON, kind=kind)

        exact = fold_in_float64(weights, **statistics)
        errors[kind].append(np.max(list(map(largest_error, folded, exact))))

    print(MODEL)
    for kind, layers in errors.items():
        print(f"  {len(layers)} {kind} layers, largest relative error {np.max(layers):.1e}")
    matching = sum(error <= TOLERANCE for layers in errors.values() for error in layers)
    total = sum(name.endswith("running_mean") for name in tensors)
    print(f"{matching} of {total} batch norms fold to within {TOLERANCE:.0e} of float64.")
    return 0 if matching == total else 1


if __name__ == "__main__":
    sys.exit(main())
