"""What the specification says a node's outputs are, without converting or computing it."""

from collections.abc import Mapping

import numpy as np
import onnx

from pipeline.formats.onnx.draft import Layer
from pipeline.layers.kind import Shape

LARGEST_SETTING = 64  # values; a larger constant is data, and decides no shape


def type_of(x: Layer | None, whole: bool = False) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    dtype = x.value.dtype if x.is_constant else np.dtype(np.int64 if whole else np.float32)
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(dtype), x.shape)


def infer_outputs(proto: onnx.NodeProto, scope: Mapping[str, Layer | None], opset: int) -> dict[str, tuple[int, Shape]]:
    """The element type and the shape of each output for which both can be told."""
    inputs = {name: scope.get(name) for name in proto.input}
    try:
        schema = onnx.defs.get_schema(proto.op_type, opset, proto.domain)
        node = onnx.helper.make_node(proto.op_type, proto.input, proto.output, domain=proto.domain)
        node.attribute.extend(each for each in proto.attribute if each.name in schema.attributes)
        settings = {
            name: onnx.numpy_helper.from_array(x.value)
            for name, x in inputs.items()
            if x and x.is_constant and x.value.size <= LARGEST_SETTING
        }
        types = {name: type_of(x) for name, x in inputs.items()}
        inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, settings)
    except Exception:  # it raises many kinds; what is wrong with the node is reported where it is converted
        return {}
    tensors = {name: each.tensor_type for name, each in inferred.items()}
    return {
        name: (tensor.elem_type, tuple(size.dim_value for size in tensor.shape.dim))
        for name, tensor in tensors.items()
        if tensor.HasField("shape") and all(size.dim_value > 0 for size in tensor.shape.dim)
    }
