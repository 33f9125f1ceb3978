"""Work out at import what does not depend on the inputs' values: constants, and arithmetic on shapes."""

import math

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from pipeline.formats.onnx.draft import Layer, constant
from pipeline.formats.onnx.inference import infer_outputs
from pipeline.formats.onnx.node import Node
from pipeline.formats.onnx.refusal import Refusal
from pipeline.formats.onnx.source import Source
from pipeline.layers.kind import Array, show

MOST_VALUES = 2**30

# Always constant, since every shape is known.
ALWAYS_FOLDED = ("Constant", "Shape", "Size")
# Constant when their inputs are. None of them is random, and none changed its meaning between opsets.
FOLDED = (
    *("Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "Concat", "ConstantOfShape", "Cos", "CumSum"),
    *("DequantizeLinear", "Div", "Einsum", "Equal", "Exp", "Expand", "Flatten", "Floor", "Gather", "GatherElements"),
    *("GatherND", "Gemm", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Log", "MatMul", "Max", "Min", "Mod"),
    *("Mul", "Neg", "NonZero", "Not", "Or", "Pad", "Pow", "Range", "Reciprocal", "ReduceMax", "ReduceMean"),
    *("ReduceMin", "ReduceProd", "ReduceSum", "Relu", "Reshape", "Round", "ScatterND", "Sigmoid", "Sign", "Sin"),
    *("Slice", "Split", "Sqrt", "Squeeze", "Sub", "Tile", "Transpose", "Trilu", "Unsqueeze", "Where", "Xor"),
)


def fold(node: Node, source: Source, opset: int) -> list[Layer] | None:
    """The node's outputs as constants, or None if they depend on the model's inputs."""
    if node.operator in ALWAYS_FOLDED:
        return [constant(_known(node, source))]
    if node.operator == "CastLike" and node.x.is_constant and not node.inputs[1].is_constant:
        return None  # its converter needs no values
    if node.operator not in FOLDED or not all(each.is_constant for each in node.inputs):
        return None
    for _, shape in infer_outputs(node.proto, dict(zip(node.proto.input, node.given, strict=True)), opset).values():
        if math.prod(shape) > MOST_VALUES:
            raise Refusal(f"makes a constant of {show(shape)}; the limit is {MOST_VALUES:,} values")
    if node.operator == "ConstantOfShape":
        fill = node.attribute("value")
        arrays = [_repeated(np.zeros((), np.float32) if fill is None else source.array(fill).reshape(()), node.x.value)]
    elif node.operator == "Expand":
        arrays = [_repeated(node.x.value, node.inputs[1].value)]
    else:
        arrays = _evaluate(node, opset)
    return [constant(array, node.x.name) for array in arrays]


def _known(node: Node, source: Source) -> Array:
    if node.operator == "Shape":
        return np.array(node.x.shape[node.attribute("start") : node.attribute("end")], np.int64)
    if node.operator == "Size":
        return np.array(math.prod(node.x.shape), np.int64)
    for name, dtype in (("float", np.float32), ("floats", np.float32), ("int", np.int64), ("ints", np.int64)):
        if (numbers := node.attribute(f"value_{name}")) is not None:
            return np.array(numbers, dtype)
    if (tensor := node.attribute("value")) is None:
        raise Refusal("sparse and text constants are not supported")
    return source.array(tensor)


def _repeated(value: Array, sizes: Array) -> Array:
    """A view, which takes no memory."""
    shape = np.broadcast_shapes(value.shape, tuple(sizes.tolist()))
    return np.broadcast_to(value, shape)


def _evaluate(node: Node, opset: int) -> list[Array]:
    node.unread.clear()  # the evaluator reads them all
    feeds = {name: given.value for name, given in zip(node.proto.input, node.given, strict=True) if given is not None}
    infos = [[onnx.helper.make_empty_tensor_value_info(name) for name in names] for names in (feeds, node.proto.output)]
    if node.operator == "DequantizeLinear":
        opset = max(opset, 19)  # the first that the evaluator knows; it only adds types
    try:
        graph = onnx.helper.make_graph([node.proto], "constant", infos[0], infos[1])
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets={node.proto.domain: opset}).run(None, feeds)
        return [np.asarray(each) for each in results]
    except Exception as error:  # it raises whatever NumPy does
        raise Refusal(f"cannot be computed from its constant inputs: {error}") from None
