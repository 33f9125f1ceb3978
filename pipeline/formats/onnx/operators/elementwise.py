"""Activations and arithmetic."""

from functools import partial, reduce

import numpy as np

from pipeline.formats.onnx.building import affine, binary, channel_vector, clip, uniform, with_rank
from pipeline.formats.onnx.draft import Layer, layer
from pipeline.formats.onnx.node import Node, converts
from pipeline.formats.onnx.refusal import Refusal

UNARY = {
    **{name: name.lower() for name in ("Relu", "Sigmoid", "Tanh", "Softplus", "Mish", "Abs", "Sqrt", "Exp", "Log")},
    **{"Erf": "erf", "Neg": "negate", "Reciprocal": "reciprocal", "HardSwish": "hard_swish"},
}
BINARY = {
    **{"Add": "add", "Sum": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Pow": "pow"},
    **{"Max": "maximum", "Min": "minimum"},
}


def _unary(node: Node) -> Layer:
    return layer(UNARY[node.operator], node.x)


def _binary(node: Node) -> Layer:
    return reduce(partial(binary, BINARY[node.operator]), node.inputs)


for _name, _kind in UNARY.items():
    converts(_name, to=f"`{_kind}`")(_unary)
for _name, _kind in BINARY.items():
    converts(_name, to=f"`{_kind}`")(_binary)


@converts("Mean", to="`add`, `affine`")
def _mean(node: Node) -> Layer:
    return affine(reduce(partial(binary, "add"), node.inputs), 1 / len(node.inputs))


@converts("Identity", to="nothing", moves=True)
def _identity(node: Node) -> Layer:
    return node.x


@converts("Cast", "CastLike", to="nothing", limits="To a floating-point type.", moves=True)
def _cast(node: Node) -> Layer:
    node.without_effect("saturate", "round_mode")  # they concern 8-bit floats, which the translation refuses
    return node.x


@converts("Dropout", to="nothing", limits="Not in training mode; no `mask` output.")
def _dropout(node: Node) -> Layer:
    if any(node.numbers("training_mode")) and node.numbers("ratio") != [0]:
        raise Refusal("`training_mode` is on")
    node.without_effect("ratio", "seed")
    return node.x


@converts("Clip", to="`clip`, `relu6`")
def _clip(node: Node) -> Layer:
    y, limits = node.x, []
    for index, name in ((1, "min"), (2, "max")):
        given = node.input(index)
        limits.append(node.attribute(name) if given is None else uniform(given))
    if all(limit is not None or node.input(index) is None for index, limit in enumerate(limits, 1)):
        return clip(y, *limits)
    for index, kind, neutral in ((1, "maximum", -np.inf), (2, "minimum", np.inf)):
        if (given := node.input(index)) and not (given.is_constant and np.all(given.value == neutral)):
            y = binary(kind, y, given)
    return y


@converts("LeakyRelu", to="`leaky_relu`")
def _leaky_relu(node: Node) -> Layer:
    return layer("leaky_relu", node.x, slope=node.attribute("alpha"))


@converts("PRelu", to="`prelu`")
def _prelu(node: Node) -> Layer:
    x, slope = node.x, with_rank(node.inputs[1], node.x.rank)
    if (number := uniform(slope)) is not None:
        return layer("leaky_relu", x, slope=number)
    if (vector := channel_vector(slope, x)) is not None:
        return layer("prelu", x, tensors={"weight": vector}, name=slope.name)
    return binary("add", layer("relu", x), binary("mul", clip(x, None, 0), slope))


@converts("Elu", to="`elu`")
def _elu(node: Node) -> Layer:
    return layer("elu", node.x, alpha=node.attribute("alpha"))


@converts("Selu", to="`elu`, `affine`")
def _selu(node: Node) -> Layer:
    return affine(layer("elu", node.x, alpha=node.attribute("alpha")), node.attribute("gamma"))


@converts("Celu", to="`elu`, `affine`", limits="`alpha` above 0.")
def _celu(node: Node) -> Layer:
    if (alpha := node.attribute("alpha")) <= 0:
        raise Refusal(f"`alpha` is {alpha}; it must be above 0")
    return affine(layer("elu", affine(node.x, 1 / alpha)), alpha)


@converts("Gelu", to="`gelu`, `gelu_tanh`")
def _gelu(node: Node) -> Layer:
    return layer("gelu" if node.choice("approximate", ("none", "tanh")) == "none" else "gelu_tanh", node.x)


@converts("Swish", to="`silu`")
def _swish(node: Node) -> Layer:
    return binary("mul", node.x, layer("sigmoid", affine(node.x, node.attribute("alpha"))))


@converts("HardSigmoid", to="`hard_sigmoid`, or `affine` and `clip`")
def _hard_sigmoid(node: Node) -> Layer:
    return clip(affine(node.x, node.attribute("alpha"), node.attribute("beta")), 0.0, 1.0)


@converts("Softsign", to="`abs`, `affine`, `div`")
def _softsign(node: Node) -> Layer:
    return binary("div", node.x, affine(layer("abs", node.x), shift=1))
