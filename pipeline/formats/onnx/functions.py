"""Nodes that are defined by other nodes: a model's own functions, and standard operators with no layer of their own."""

from collections.abc import Iterator, Sequence

import onnx
from onnx import FunctionProto, NodeProto

from pipeline.formats.onnx.node import Node
from pipeline.formats.onnx.refusal import Refusal

EXPANDED = (
    *("Attention", "CenterCropPad", "MeanVarianceNormalization", "RMSNormalization", "RotaryEmbedding"),
    *("GeGLU", "SwiGLU"),
)


def standard_function(node: Node, types: Sequence[onnx.TypeProto], opset: int) -> tuple[FunctionProto, int]:
    """The specification's definition of a node, and the opset that it is written in."""
    schema = node.schema
    fixed = [version for version in schema.function_opset_versions if version <= opset]  # type: ignore[attr-defined]
    if fixed:
        version = max(fixed)
        body = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        versions = schema.context_dependent_function_opset_versions  # type: ignore[attr-defined]
        version = max(version for version in versions if version <= opset)
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, node.proto.SerializeToString(), [each.SerializeToString() for each in types]
        )
    if not body:
        raise Refusal("the specification gives no definition for these inputs")
    return FunctionProto.FromString(body), version


def bound_nodes(
    function: FunctionProto, call: NodeProto, schema: onnx.defs.OpSchema | None = None
) -> Iterator[NodeProto]:
    """The function's nodes, with the attributes of one call filled in and the inputs that it leaves out blank."""
    values = {name: rule.default_value for name, rule in schema.attributes.items()} if schema else {}
    values |= {attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)}
    absent = set(function.input) - {name for name, given in zip(function.input, call.input, strict=False) if given}
    for node in function.node:
        inputs = ["" if name in absent else name for name in node.input]
        bound = onnx.helper.make_node(node.op_type, inputs, node.output, node.name, None, node.domain, node.overload)
        for attribute in node.attribute:
            value = values.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if value is not None and value.type:
                bound.attribute.append(value)
                bound.attribute[-1].name = attribute.name
        yield bound
