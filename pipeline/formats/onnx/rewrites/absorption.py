"""Move a constant factor or addend into the layer before it: as its bias, its gamma and beta, or a `scale`."""

from dataclasses import replace

import numpy as np

from pipeline.formats.onnx.building import channel_vector, varying_along
from pipeline.formats.onnx.draft import Layer, layer
from pipeline.layers.kind import Array

PRODUCTS = ("conv", "depthwise_conv", "conv_transpose", "dense")
NORMS = ("batch_norm", "layer_norm", "group_norm", "instance_norm")


def absorb_operand(y: Layer, shared: set[Layer]) -> Layer | None:
    if y.kind == "affine" and y.source not in shared:
        x, sizes = y.source, [y.shape[axis] for axis in _stored_axes(y.source)]
        gain, shift = (np.full(sizes, y.params[name], np.float32) for name in ("scale", "shift"))
        scaled = x if y.params["scale"] == 1 else _with_gain(x, gain)
        return _with_shift(scaled, shift) if scaled and y.params["shift"] else scaled
    if y.kind not in ("add", "mul") or not y.inputs[1].is_constant or y.source.shape != y.shape:
        return None
    x, operand = y.inputs
    vector = None if x in shared else varying_along(operand, x, _stored_axes(x))
    if vector is not None and (merged := (_with_gain if y.kind == "mul" else _with_shift)(x, vector)):
        # Exporters keep the name of a bias even where they make one up for the transposed weights.
        return replace(merged, name=x.name if x.name.endswith(".weight") else operand.name)
    if y.kind == "mul" and (vector := channel_vector(operand, x)) is not None:
        return layer("scale", x, tensors={"weight": vector}, name=operand.name)
    return None


def _stored_axes(x: Layer) -> list[int]:
    """The axes that a layer's gain and bias span; none if it can have neither."""
    if x.kind not in (*PRODUCTS, *NORMS, "scale"):
        return []
    return np.atleast_1d(x.params.get("axis", 1)).tolist()


def _with_gain(x: Layer, gain: Array) -> Layer | None:
    if x.kind not in (*NORMS, "scale"):
        return None
    stored = {"weight": np.ones_like(gain), **x.tensors}
    scaled = {role: np.multiply(stored[role], gain, dtype=np.float32) for role in ("weight", "bias") if role in stored}
    return replace(x, params={**x.params} | ({"gamma": True} if x.kind in NORMS else {}), tensors=stored | scaled)


def _with_shift(x: Layer, shift: Array) -> Layer | None:
    if not _stored_axes(x):
        return None
    bias = np.add(x.tensors["bias"], shift, dtype=np.float32) if "bias" in x.tensors else shift
    params = {**x.params, "beta" if x.kind in NORMS else "bias": True}
    return replace(x, params=params, tensors={**x.tensors, "bias": bias})
