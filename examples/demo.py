"""The five core operators on real data: checked against float64, and timed beside NumPy.

Run it with `make demo`. Everything comes with scikit-learn:

- china.jpg, by danielbuechele, and flower.jpg, by vultilion (both from Flickr, CC BY 2.0);
- handwritten digits, by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository).
"""

import sys
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from rich.console import Console
from rich.table import Table
from sklearn.datasets import load_digits, load_sample_image

import lanewise as lw

EPSILON = 1e-5
TOLERANCE = 1e-5


@dataclass(frozen=True)
class Task:
    """One job, written twice. Given float64 inputs, the NumPy version is also the reference."""

    operator: str
    purpose: str
    inputs: tuple[np.ndarray, ...]
    with_lanewise: Callable
    with_numpy: Callable

    def error(self) -> float:
        """The largest error, as a share of the largest true value."""
        exact = self.with_numpy(*(x.astype(np.promote_types(x.dtype, float)) for x in self.inputs))
        results = self.with_lanewise(*self.inputs)
        pairs = zip(results, exact, strict=True) if type(exact) is tuple else [(results, exact)]
        return max(np.abs(got - true).max() / np.abs(true).max() for got, true in pairs)

    def seconds(self, function: Callable) -> float:
        return min(timeit.repeat(lambda: function(*self.inputs), number=5, repeat=10)) / 5


def photograph_tasks() -> Iterator[Task]:
    china, flower = load_sample_image("china.jpg"), load_sample_image("flower.jpg")
    yield Task(
        "multiply",
        "two photos, uint8",
        (china, flower),
        lambda a, b: lw.multiply(a, b, scale=1 / 255),
        lambda a, b: ((a * b.astype(np.uint16) + 127) // 255).astype(np.uint8),
    )

    spectra = (np.fft.fft2(image[..., 1]).astype(np.complex64) for image in (china, flower))
    yield Task("multiply", "spectra, complex", (*spectra,), lw.multiply, np.multiply)

    yield Task(
        "reduce",
        "mean colour",
        (china,),
        lambda x: lw.reduce(x, "mean", axis=(0, 1)),
        lambda x: x.mean(axis=(0, 1)),
    )

    pixels = china[None].astype(np.float32)
    mean, var = (f(china, axis=(0, 1)).astype(np.float32) for f in (np.mean, np.var))
    yield Task(
        "batch_norm",
        "colours and ReLU",
        (pixels, mean, var),
        lambda *inputs: lw.batch_norm(*inputs, epsilon=EPSILON, layout="NHWC", activation="relu"),
        lambda x, mean, var: np.maximum((x - mean) / np.sqrt(var + EPSILON), 0),
    )


def digit_tasks() -> Iterator[Task]:
    digits = np.ascontiguousarray(load_digits().data, np.float32)
    yield Task(
        "l2_normalize",
        f"{len(digits):,} digits",
        (digits,),
        lw.l2_normalize,
        lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
    )

    def fold(weights, mean, var):
        factor = 1 / np.sqrt(var + EPSILON)
        return weights * factor[:, None], -mean * factor

    # A dense layer with each digit as a template, and the statistics of its outputs.
    scores = digits @ digits.T
    yield Task(
        "fuse_batch_norm",
        "digit templates",
        (digits, scores.mean(axis=0), scores.var(axis=0)),
        lambda *inputs: lw.fuse_batch_norm(*inputs, epsilon=EPSILON),
        fold,
    )


def main() -> int:
    tasks = [*photograph_tasks(), *digit_tasks()]
    info = lw.system_info()
    table = Table(
        "Operator",
        "Task",
        title=f"Lanewise on {info.target}, {info.threads} threads",
        caption="Photographs by danielbuechele and vultilion (CC BY 2.0); "
        "digits by E. Alpaydin and C. Kaynak (UCI)",
    )
    for heading in ("Error", "Lanewise", "NumPy", "Speed-up"):
        table.add_column(heading, justify="right", no_wrap=True)

    wrong = []
    for task in tasks:
        error = task.error()
        ours, theirs = task.seconds(task.with_lanewise), task.seconds(task.with_numpy)
        times = (f"{seconds * 1e6:,.0f} us" for seconds in (ours, theirs))
        table.add_row(task.operator, task.purpose, f"{error:.1g}", *times, f"{theirs / ours:.1f}x")
        if not error <= TOLERANCE:
            wrong.append(task.operator)

    Console().print(table)
    print(f"Wrong results: {', '.join(wrong)}" if wrong else "Every result matches float64.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
