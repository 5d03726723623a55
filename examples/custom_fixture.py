"""Benchmark a formula of your own: `lanewise bench --fixtures examples/custom_fixture.py`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import lanewise as lw
from lanewise.bench import Call, Expected, Fixture, Invocation, Way, column, expect, shapes


@lw.elementwise
def gate(a, b):
    return a * lw.math.tanh(b)


@dataclass(kw_only=True)
class Gate(Fixture):
    operator = "gate"
    dataset = shapes((4, 768), (384, 768)) * column("per_row", False, True)

    per_row: bool = False

    def setup(self) -> None:
        self.a = self.random(self.shape)
        self.b = self.random((self.shape[0], 1) if self.per_row else self.shape)
        self.out = np.empty_like(self.a)

    def run(self) -> Invocation:
        return Invocation(gate, (self.a, self.b), self.out)

    def reference(self) -> list[Expected]:
        return [expect(lambda a, b: a * np.tanh(b), self.a, self.b, like=self.out)]

    def numpy(self) -> Iterator[Way]:
        squashed = np.empty_like(self.b)
        yield Way(Call(np.tanh, self.b, squashed), Call(np.multiply, self.a, squashed, self.out))
