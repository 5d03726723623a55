"""The bodies by which the standard defines some operators in terms of others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto

from lanewise.onnx.schemas import Schema
from lanewise.tensor.errors import ModelError


def has_body(schema: Schema) -> bool:
    return bool(schema.source.has_function or schema.source.has_context_dependent_function)


def body_of(
    schema: Schema,
    opset: int,
    node: NodeProto,
    attributes: Mapping[str, AttributeProto],
    types: Sequence[TypeProto],
) -> FunctionProto:
    """It carries the defaults of the operator's attributes, as a model's own function does."""
    source = schema.source
    if source.has_context_dependent_function:
        call = NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        try:
            text = source.get_context_dependent_function_with_opset_version(
                _version(source.context_dependent_function_opset_versions, opset),
                call.SerializeToString(),
                [type.SerializeToString() for type in types],
            )
        except Exception:  # What the library's C++ throws comes as many unrelated classes.
            text = b""
    else:
        text = source.get_function_with_opset_version(
            _version(source.function_opset_versions, opset)
        )
    body = FunctionProto.FromString(text)
    if not body.node:
        raise ModelError("it is not supported with these inputs and attributes")
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    body.attribute_proto.extend(default for default in defaults if default.type)
    return body


def _version(versions: Sequence[int], opset: int) -> int:
    """A body may be written in a later opset than its operator, and then says so itself."""
    return max((version for version in versions if version <= opset), default=min(versions))
