"""Random graphs against the same operators called one by one."""

import numpy as np
import pytest

from tests.support.graphs import assert_as_one_by_one, data, graph_of, normal, operators
from tests.support.samples import pick


class Grower:
    """Each step makes an image of earlier ones. A seed gives one network, whatever the operators.

    Sizes are chosen by looking at `examples`, the tensors that the arrays gave.
    """

    def __init__(self, seed, o, layout, x, examples=None):
        self.rng, self.o, self.layout = np.random.default_rng(seed), o, layout
        self.axis = 1 if layout == "NCHW" else 3
        self.images = [x]
        self.examples = examples or self.images
        for _ in range(self.rng.integers(2, 9)):
            last = len(self.images) - 1
            place = pick(self.rng, [last, last, int(self.rng.integers(last + 1))])
            step = getattr(self, pick(self.rng, STEPS))
            self.images.append(step(self.images[place], self.examples[place].shape))

    def outputs(self):
        extras = [
            lambda x: x,
            lambda x: self.images[-1],
            lambda x: x.transpose(0, 2, 1, 3),
            lambda x: x.reshape(-1),
            lambda x: x[:, ::-1, 0],
            lambda x: self.o.constant(data(self.rng, 3)),
        ]
        count = self.rng.integers(4)
        return self.images[-1], *(self.pick(extras)(self.pick(self.images)) for _ in range(count))

    def pick(self, choices):
        return pick(self.rng, choices)

    def like(self, shape, but=None):
        """Any earlier image of this shape, but for one axis."""
        return self.pick(
            [
                image
                for image, example in zip(self.images, self.examples, strict=False)
                if all(n == shape[axis] or axis == but for axis, n in enumerate(example.shape))
            ]
        )

    def convolved(self, x, inputs, outputs, taps=1, groups=1, **options):
        weights = normal(self.rng, outputs, inputs // groups, taps, taps)
        weights = np.moveaxis(weights, 1, self.axis)
        bias = self.pick([None, data(self.rng, outputs)])
        y = self.o.conv2d(x, weights, bias, groups=groups, layout=self.layout, **options)
        if self.rng.random() < 0.3:
            mean, var = data(self.rng, 2, outputs)
            y = self.o.batch_norm(y, mean, abs(var) + 1, epsilon=1e-5, layout=self.layout)
        return self.o.activate(y, "relu") if self.rng.random() < 0.5 else y

    def window(self, shape, taps):
        fits = min(np.delete(shape, [0, self.axis])) >= taps
        uneven = tuple(self.rng.integers(taps, size=4).tolist())
        padding = self.pick(["same", taps // 2, *[uneven] * int(fits)])
        return {"stride": self.pick([1, 1, 2, (1, 2)]), "padding": padding}

    def convolution(self, x, shape):
        taps, channels = self.pick([1, 3]), shape[self.axis]
        outputs = self.pick([min(channels, 40), 5, 16])
        return self.convolved(x, channels, outputs, taps, **self.window(shape, taps))

    def padded_convolution(self, x, shape):
        widths = tuple((0, 0) if axis in (0, self.axis) else (1, axis - 1) for axis in range(4))
        x = self.o.pad(x, widths=widths, mode=self.pick(["constant", "constant", "edge"]))
        return self.convolved(x, shape[self.axis], 8, 2)

    def pair(self, x, shape):
        wide, taps, first = self.pick([24, 70, 96]), self.pick([3, 5]), self.pick([1, 1, 1, 3])
        y = self.convolved(
            x, shape[self.axis], wide, first, padding="same", stride=self.pick([1, 1, 1, 2])
        )
        halved = [-(-n // 2) for n in shape]
        return self.convolved(y, wide, wide, taps, wide, **self.window(halved, taps))

    def excitation(self, x, shape):
        channels = shape[self.axis]
        squeezed = self.convolved(self.o.global_pool(x, "mean", layout=self.layout), channels, 4)
        factor = self.o.activate(self.convolved(squeezed, 4, channels), "sigmoid")
        return self.convolved(x * factor, channels, 16)

    def pool(self, x, shape):
        op = self.pick(["max", "mean"])
        return self.o.pool2d(x, op, 3, stride=self.pick([1, 2]), padding=1, layout=self.layout)

    def diamond(self, x, shape):
        left = self.o.activate(x, self.pick(["sigmoid", "abs"]))
        return left * x if self.rng.random() < 0.5 else (x * 0.5 + left) / (left + 1)

    def residual(self, x, shape):
        return self.pick([self.o.add, self.o.subtract])(x, self.like(shape))

    def view(self, x, shape):
        n, a, b, c = shape
        views = [
            lambda: x[::-1, :, ::-1],
            lambda: x[:, a // 3 :, ::2],
            lambda: x.reshape(n, a, c, b) if self.axis == 1 else x.reshape(n, b, a, c),
            lambda: x.transpose((0, 1, 3, 2) if self.axis == 1 else (0, 2, 1, 3)),
            lambda: self.o.expand(x[:, :1], shape),
        ]
        return self.pick(views)()

    def concatenation(self, x, shape):
        axis = self.pick([self.axis, self.axis, 0, 2])
        if shape[axis] > 100:
            return x
        fresh = self.o.activate(x, "abs")
        inner = self.o.concatenate([x * 0.5, fresh], axis)
        choices = [x, fresh, inner, self.like(shape, but=axis), x[*[slice(None)] * axis, :0]]
        parts = [x, *(self.pick(choices) for _ in range(self.rng.integers(3)))]
        return self.o.concatenate(parts[:: self.pick([1, -1])], axis - self.pick([0, 4]))


STEPS = (
    *("convolution", "padded_convolution", "pair", "pair", "excitation", "pool"),
    *("diamond", "residual", "view", "concatenation", "concatenation"),
)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("draw", range(30))
def test_a_random_graph(rng, draw):
    seed, layout = rng.integers(2**32), pick(rng, ["NCHW", "NHWC"])
    batch, *sizes = pick(rng, [(1, 1, 1), (2, 7, 9), (1, 14, 14), (1, 75, 66), (3, 33, 47)])
    x = np.moveaxis(data(rng, batch, *sizes, pick(rng, [3, 16])), 3, 1 if layout == "NCHW" else 3)
    x = pick(rng, [x, np.ascontiguousarray(x)])
    examples = Grower(seed, operators(), layout, x).images

    def network(o, x):
        return Grower(seed, o, layout, x, examples).outputs()

    model = graph_of(network, x, fixed=draw % 2).compile(threads=pick(rng, [1, 2, 3]))
    assert_as_one_by_one(model, network, x, tolerance=2e-4)
