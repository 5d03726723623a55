"""Lanewise accepts what the Arm Compute Library accepts, and refuses what has no meaning."""

import pytest

import lanewise as lw
from tests.conformance import acl

RECORDED = acl.load("validate.json")

# ACL refuses this, but it has one obvious meaning.
COMPUTED_ANYWAY = {"quantized times plain"}


def calls(requirement):
    return [
        pytest.param(acl.Call(case["op"], case), id=f"{case['op']}: {case['what']}")
        for case in RECORDED["calls"]
        if requirement == ("accept" if case["what"] in COMPUTED_ANYWAY else case["require"])
    ]


def accepted_types():
    """A call for each combination of types that ACL's tables accept."""
    for table in RECORDED["dtypes"]:
        title, _, where = table["table"].partition(", ")
        name, _, variant = title.partition(" ")
        for types in table["accepts"]:
            case = case_for(name, variant, where, types.split())
            yield pytest.param(acl.Call(name, case), id=f"{table['table']}: {types}")


def case_for(name, variant, where, types):
    def spec(dtype, shape=(3, 3, 3, 3)):
        quantization = {"scale": 0.5, "offset": 0} if dtype.startswith("Q") else {}
        return {"dtype": dtype, "shape": shape, **quantization}

    first, vector = spec(types[0]), spec(types[0], (3,))
    params, inputs, outputs = {}, {"x": first}, {"out": spec(types[-1])}
    match name:
        case "multiply":
            inputs = {"a": first, "b": spec(types[1])}
        case "reduce":
            axis = -1 if where == "last axis" else 0
            params = {"operation": variant, "axis": axis, "keep_dims": False}
            outputs = {"out": spec(types[-1], (3, 3, 3))}
        case "activation":
            params = {"activation": variant, "act_a": 1.0, "act_b": 0.5}
        case "batch_norm":
            inputs |= {"mean": vector, "var": vector}
        case "fuse_batch_norm":
            inputs = {"weights": first, "mean": vector, "var": vector}
            outputs = {"out_weights": first, "out_bias": vector}
    return {"params": params, "inputs": inputs, "outputs": outputs}


def arguments(call):
    outs = tuple(call.outputs.values())
    return {**call.inputs, **call.options, "out": outs if len(outs) > 1 else outs[0]}


@pytest.mark.parametrize("call", [*calls("accept"), *accepted_types()])
def test_accepted(call):
    status = call.operator.validate(**arguments(call))
    assert status, status.message


@pytest.mark.parametrize("call", calls("reject"))
def test_rejected(call):
    with pytest.raises(lw.ConfigurationError):
        call.operator.configure(**arguments(call))


@pytest.mark.parametrize("call", calls("free"))
def test_validate_and_configure_agree_where_the_choice_is_ours(call):
    status = call.operator.validate(**arguments(call))
    if status:
        op = call.operator.configure(**arguments(call))
        assert [x.shape for x in op.outputs] == [x.shape for x in call.outputs.values()]
    else:
        with pytest.raises(lw.ConfigurationError) as refusal:
            call.operator.configure(**arguments(call))
        assert str(refusal.value) == status.message
