"""Normalisations. Gains and shifts are left as `mul` and `add`, for `rewrites/absorption.py` to take in."""

from typing import Any

import numpy as np

from pipeline.formats.onnx.building import affine, binary, clip, reshape
from pipeline.formats.onnx.draft import Layer, constant, layer
from pipeline.formats.onnx.node import Node, converts
from pipeline.formats.onnx.refusal import Refusal

PLAIN: dict[str, Any] = {"gamma": False, "beta": False}
TINY = float(np.finfo(np.float32).tiny)


def _per_channel(vector: Layer, x: Layer) -> Layer:
    return reshape(vector, (1, x.shape[1], *(1,) * (x.rank - 2)))


def _scale_and_shift(y: Layer, gain: Layer, shift: Layer) -> Layer:
    return binary("add", binary("mul", y, _per_channel(gain, y)), _per_channel(shift, y))


@converts("BatchNormalization", to="`batch_norm`", limits="Training mode only on constants; no statistics as outputs.")
def _batch_norm(node: Node) -> Layer:
    node.without_effect("momentum")
    (x, gain, shift, mean, variance), eps = node.inputs, node.attribute("epsilon")
    if node.attribute("training_mode") or any(node.proto.output[1:]):
        if not x.is_constant:  # on a constant, it is how PyTorch standardises weights
            raise Refusal("it is in training mode")
        return _scale_and_shift(layer("layer_norm", x, eps=eps, axis=[0, *range(2, x.rank)], **PLAIN), gain, shift)
    if all(each.is_constant for each in node.inputs[1:]):
        roles = ("weight", "bias", "running_mean", "running_var")
        tensors = {role: each.value for role, each in zip(roles, node.inputs[1:], strict=True)}
        return layer("batch_norm", x, tensors=tensors, name=gain.name, eps=eps)
    factor = binary("div", gain, layer("sqrt", affine(variance, shift=eps)))
    return _scale_and_shift(binary("sub", x, _per_channel(mean, x)), factor, shift)


@converts("InstanceNormalization", to="`instance_norm`")
def _instance_norm(node: Node) -> Layer:
    x, gain, shift = node.inputs
    return _scale_and_shift(layer("instance_norm", x, eps=node.attribute("epsilon"), **PLAIN), gain, shift)


@converts("GroupNormalization", to="`group_norm`")
def _group_norm(node: Node) -> Layer:
    node.without_effect("stash_type")  # statistics are always float32
    (x, gain, shift), groups = node.inputs, node.attribute("num_groups")
    y = layer("group_norm", x, groups=groups, eps=node.attribute("epsilon"), **PLAIN)
    if node.version < 21 and gain.shape == (groups,):  # one value for each group
        gain, shift = (constant(np.repeat(node.numbers(name), x.shape[1] // groups)) for name in ("scale", "bias"))
    return _scale_and_shift(y, gain, shift)


@converts("LayerNormalization", to="`layer_norm`")
def _layer_norm(node: Node) -> list[Layer]:
    node.without_effect("stash_type")
    x, eps = node.x, node.attribute("epsilon")
    axes = list(range(node.axis(node.attribute("axis")), x.rank))
    y = binary("mul", layer("layer_norm", x, eps=eps, axis=axes, **PLAIN), node.inputs[1])
    if shift := node.input(2):
        y = binary("add", y, shift)
    # The two optional outputs; layers that nothing reads are never written.
    mean = layer("mean", x, axis=axes, keep=True)
    variance = layer("mean", layer("square", binary("sub", x, mean)), axis=axes, keep=True)
    return [y, mean, layer("reciprocal", layer("sqrt", affine(variance, shift=eps)))]


@converts("LpNormalization", to="`l2_norm`, or `abs`, `sum` and `div`")
def _lp_norm(node: Node) -> Layer:
    x, axes = node.x, [node.axis(node.attribute("axis"))]
    # The least divisor makes a vector of zeros give zeros, as specified.
    if node.choice("p", (1, 2)) == 2:
        return layer("l2_norm", x, eps=TINY, axis=axes)
    return binary("div", x, clip(layer("sum", layer("abs", x), axis=axes, keep=True), TINY, None))


@converts("LRN", to="`local_response_norm`")
def _local_response_norm(node: Node) -> Layer:
    params = {name: node.attribute(name) for name in ("size", "alpha", "beta")}
    return layer("local_response_norm", node.x, **params, k=node.attribute("bias"))


def _softmax(node: Node) -> Layer:
    x, first = node.x, node.axis(node.attribute("axis"))
    # Before opset 13 the axis and all those after it count as one.
    axes = [first] + [axis for axis in range(first + 1, x.rank) if node.version < 13 and x.shape[axis] > 1]
    return layer("softmax" if node.operator == "Softmax" else "log_softmax", x, axis=axes)


converts("Softmax", to="`softmax`")(_softmax)
converts("LogSoftmax", to="`log_softmax`")(_softmax)
