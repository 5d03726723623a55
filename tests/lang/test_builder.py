import pytest

from lanewise.lang import statements as ir
from lanewise.lang.builder import Builder
from lanewise.lang.math import sqrt
from lanewise.lang.traverse import fingerprint, rewrite
from lanewise.lang.types import BOOL, F32, I32, I64, POINTER
from lanewise.lang.values import Apply, KernelError, Literal, Op, Value


def operations(block):
    defined = [statement.result for statement in block if isinstance(statement, ir.Define)]
    return [value.op for value in defined if isinstance(value, Apply)]


def test_what_a_loop_does_not_change_is_computed_once_before_it():
    k = Builder("scale", POINTER, F32, I64)
    data, factor, count = k.parameters
    with k.loop(count) as index:
        address = data + index
        k.store(address, k.load(F32, address) * sqrt(factor) + sqrt(factor))
    body = k.finish().body
    assert operations(body) == [Op.SQRT]
    assert operations(body[-1].body) == [Op.OFFSET, Op.MULTIPLY, Op.ADD]


def test_integer_division_stays_inside_a_loop_that_may_not_run():
    k = Builder("divide", POINTER, I64)
    data, count = k.parameters
    with k.loop(count):
        k.store(data, 100 / count)
    body = k.finish().body
    assert operations(body) == []
    assert operations(body[-1].body) == [Op.DIVIDE]


def test_a_scalar_formula_serves_any_width():
    x = Value(F32)
    (wide,) = rewrite([x * 2 + 1], given={x: Value(F32.times(16))})
    assert wide.type == F32.times(16)


def test_fingerprints_tell_formulas_apart_by_structure():
    a, b = Value(F32), Value(F32)
    assert fingerprint([a * 2]) == fingerprint([b * 2])
    assert fingerprint([a * b]) != fingerprint([a * a])
    assert fingerprint([a + 0.0]) != fingerprint([a + -0.0])


def use_after_its_block(k, data):
    with k.loop(4):
        inner = k.load(F32, data)
    k.store(data, inner)


FAULTS = {
    "outside the block": use_after_its_block,
    "left unbound": lambda k, data: k.store(data, Value(F32)),
    "where p64 is needed": lambda k, data: k.load(F32, Literal(I64, 8)),
    "where i64 is needed": lambda k, data: k.variable(0).set(Literal(F32, 1)),
    "no form in memory": lambda k, data: k.load(BOOL, data),
    "whole vector": lambda k, data: k.store(data, Literal(F32.times(4), 0), Literal(I64, 1), 16),
    "no loop to leave": lambda k, data: k.leave(),
    "must return": lambda k, data: k.return_(1),
    "do not mix": lambda k, data: k.load(I32, data) + k.load(I64, data),
    "takes 1 arguments": lambda k, data: k.do(ir.Primitive.PREFETCH),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_kernel_is_refused(message):
    def trace():
        k = Builder("faulty", POINTER)
        FAULTS[message](k, *k.parameters)
        k.finish()

    with pytest.raises(KernelError, match=message):
        trace()
