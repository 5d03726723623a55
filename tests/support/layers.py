"""Calls of the layers that add up products, each with the bounds on its result."""

import math

import numpy as np

import lanewise as lw
from tests.support import products, samples
from tests.support.calls import Call
from tests.support.harness import check
from tests.support.reference import precision_of, real
from tests.support.samples import FLOATS, pick
from tests.support.windows import image_shape, per_axis


class Layer(Call):
    """An activation among its options is written (name, *parameters)."""

    @property
    def arguments(self):
        activation = self.options.get("activation")
        return (
            self.tensors | self.options | {"activation": activation and lw.Activation(*activation)}
        )

    def but(self, **changes):
        tensors = {k: v for k, v in changes.items() if isinstance(v, np.ndarray | lw.Quantized)}
        options = {name: value for name, value in changes.items() if name not in tensors}
        return Layer(self.operator, self.tensors | tensors, self.options | options)

    def with_extras(self, rng, kind="float32", bias=True, residual=True, activation=("relu",)):
        shape = self._sums(0.0).value.shape
        channels = shape[-1:] if self._layout == "NHWC" else shape[1:2]
        extras = {"activation": activation}
        if bias:
            extras["bias"] = samples.tensor(rng, channels, kind)
        if residual:
            extras["residual"] = samples.tensor(rng, shape, kind)
        return self.but(**extras)

    def with_any_extras(self, rng, kind):
        activation = pick(rng, [None, None, ("relu",), pick(rng, samples.FUSED_ACTIVATIONS)])
        return self.with_extras(rng, kind, rng.random() < 0.6, rng.random() < 0.3, activation)

    def expected(self, dtype=None):
        """`dtype` is the type that the call should choose: by default, the first operand's."""
        first, second, *_ = self.tensors.values()
        dtype = dtype or self.options.get("dtype") or first.dtype.name
        precision = precision_of(*self.tensors.values())
        sums = self._sums(precision)
        bias = products.real_bias(self.tensors.get("bias"), first, second)
        if bias is not None and self._layout == "NCHW":
            bias = bias.reshape(len(bias), *[1] * (sums.value.ndim - 2))
        residual, activation = self.tensors.get("residual"), self.options.get("activation")
        estimate = products.finish(sums, precision, bias, residual, activation)
        return estimate.stored(dtype, self.options.get("quantization"))

    def check(self, layouts=("contiguous",), dtype=None):
        check(self.operator, **self.arguments, expected=self.expected(dtype), layouts=layouts)

    @property
    def _layout(self):
        return self.options.get("layout", "NCHW" if self.name.startswith("conv") else "NHWC")

    def _sums(self, precision):
        x, weights = map(real, list(self.tensors.values())[:2])
        if not self.name.startswith("conv"):
            b = weights if self.name == "matmul" else weights.T
            return products.sums(np.matmul, x, b, x.shape[-1], precision)

        names = ("stride", "padding", "output_padding", "dilation", "groups", "layout")
        options = {name: self.options[name] for name in names if name in self.options}
        if "transpose" in self.name:
            depth = weights.size / max(weights.shape[1 if self._layout == "NCHW" else -1], 1)
            product = products.convolve_transposed
            return products.sums(product, x, weights, depth, precision, **options)
        depth = math.prod(weights.shape[1:])
        sums = products.sums(products.convolve, x, weights, depth, precision, **options)
        return products.by_winograd(sums, precision) if self._may_use_winograd(weights) else sums

    def _may_use_winograd(self, weights):
        if self.name != "conv2d" or self.options.get("method") == "direct":
            return False
        taps = weights.shape[2:] if self._layout == "NCHW" else weights.shape[1:3]
        steps = [
            per_axis(self.options.get(name, 1), 2) for name in ("stride", "dilation", "groups")
        ]
        return taps == (3, 3) and steps == [[1, 1]] * 3


def any_float(rng):
    return pick(rng, ["float32", pick(rng, FLOATS)])


def matmul(rng, a_shape, b_shape, kind="float32", **options):
    tensors = {"a": samples.tensor(rng, a_shape, kind), "b": samples.tensor(rng, b_shape, kind)}
    return Layer(lw.matmul, tensors, options)


def fully_connected(rng, x_shape, outputs, kind="float32", **options):
    x, weights = (samples.tensor(rng, s, kind) for s in (x_shape, (outputs, x_shape[-1])))
    return Layer(lw.fully_connected, {"x": x, "weights": weights}, options)


def convolution(rng, inputs, outputs, sizes, taps, kind="float32", *, batch=1, **options):
    shape = outputs, inputs // options.get("groups", 1), per_axis(taps, len(sizes))
    return _windowed(rng, "conv", (batch, inputs, sizes), shape, kind, options)


def transposed(rng, inputs, outputs, sizes, taps, kind="float32", *, batch=1, **options):
    shape = inputs, outputs // options.get("groups", 1), per_axis(taps, len(sizes))
    return _windowed(rng, "conv_transpose", (batch, inputs, sizes), shape, kind, options)


def _windowed(rng, name, x_shape, weights_shape, kind, options):
    layout = options.get("layout", "NCHW")
    x, weights = (
        samples.tensor(rng, image_shape(layout, *s), kind) for s in (x_shape, weights_shape)
    )
    return Layer(getattr(lw, f"{name}{len(x_shape[-1])}d"), {"x": x, "weights": weights}, options)


def per_channel_weights(rng, shape, axis=0):
    scales = rng.uniform(0.01, 0.1, shape[axis]).astype(np.float32)
    quantization = lw.Quantization(scales, np.zeros(shape[axis], np.int32), axis=axis)
    return lw.Quantized(samples.tensor(rng, shape, "int8"), quantization)


def int32_bias(rng, channels):
    return rng.integers(-20_000, 20_000, channels, np.int32)
