"""Padding and resizing."""

import math
from typing import Any

import numpy as np

from pipeline.formats.onnx.building import binary, cut, inverse, permute, reshape, short
from pipeline.formats.onnx.draft import Layer, constant, layer
from pipeline.formats.onnx.node import Node, converts
from pipeline.formats.onnx.operators.filters import filter_axis
from pipeline.formats.onnx.refusal import Refusal

COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


@converts("Pad", to="`pad`", moves=True)
def _pad(node: Node) -> Layer:
    y, pads = node.x, node.numbers("pads")
    axes = node.axes() or range(y.rank)
    mode = node.choice("mode", ("constant", "reflect", "edge", "wrap"))
    value = short([*node.numbers("constant_value"), node.attribute("value", 0.0)][0])
    widths = [[0, 0] for _ in y.shape]
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        y = cut(y, axis, max(-before, 0), after if after < 0 else None)
        widths[axis] = [max(before, 0), max(after, 0)]
    if not any(map(any, widths)):
        return y
    if mode != "constant" or math.isfinite(value):
        return layer("pad", y, widths=widths, mode=mode, value=value if mode == "constant" else 0.0)
    inside = np.zeros([size if any(width) else 1 for size, width in zip(y.shape, widths, strict=True)], np.float32)
    return binary("add", layer("pad", y, widths=widths), constant(np.pad(inside, widths, constant_values=value)))


@converts(
    "Resize",
    "Upsample",
    to="`resize`; a `dense` for each axis if cubic or antialiased",
    limits="No `tf_crop_and_resize`; no `align_corners` with a scale that gives no whole size.",
)
def _resize(node: Node) -> Layer:
    y, (sizes, scales) = node.x, _extents(node)
    axes = [axis for axis in range(y.rank) if scales[axis] != 1]
    exact = all(math.isclose(y.shape[axis] * scales[axis], sizes[axis], rel_tol=2e-7) for axis in axes)
    modes = _modes(node, [scales[axis] for axis in axes], exact)
    smooths = node.attribute("antialias") and modes["mode"] == "linear" and min(scales) < 1
    if modes["mode"] == "cubic" or smooths:
        for axis in axes:
            y = filter_axis(node, y, axis, sizes[axis], scales[axis], modes["coordinates"])
        return y
    if modes["coordinates"] == ("asymmetric" if modes["mode"] == "nearest" else "half_pixel"):
        modes["coordinates"] = None  # the layer's default
    if axes and y.rank == 4 and (set(axes) <= {2, 3} or set(axes) <= {1, 2}):
        axes = [2, 3] if axes[0] >= 2 else [1, 2]
    for start in range(0, len(axes), 2):
        pair = axes[start : start + 2]
        by_size = exact and not all(float(scales[axis]).is_integer() for axis in pair)
        extent = {"size": [sizes[axis] for axis in pair]} if by_size else {"scale": [scales[axis] for axis in pair]}
        y = _resize_along(y, pair, modes | extent)
    if list(y.shape) != sizes:
        raise Refusal("its size is rounded up from what its scale gives")
    return y


def _resize_along(x: Layer, axes: list[int], params: dict[str, Any]) -> Layer:
    """The layer works on the last axes of [N, C, H, W] or [N, C, L]."""
    order = [axis for axis in range(x.rank) if axis not in axes] + axes
    y = permute(x, order)
    others = y.shape[: -len(axes)]
    y = layer("resize", reshape(y, (math.prod(others[:1]), math.prod(others[1:]), *y.shape[-len(axes) :])), **params)
    return permute(reshape(y, (*others, *y.shape[2:])), inverse(order))


def _extents(node: Node) -> tuple[list[int], list[float]]:
    """The new size and the scale of every axis."""
    old = node.x.shape
    sizes, scales = list(old), [1.0] * len(old)
    axes = node.axes() or range(len(old))
    policy = node.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), otherwise="stretch")
    if stated := node.numbers("sizes"):
        ratios = [size / old[axis] for axis, size in zip(axes, stated, strict=True)]
        for axis, ratio in zip(axes, ratios, strict=True):
            scales[axis] = {"stretch": ratio, "not_larger": min(ratios), "not_smaller": max(ratios)}[policy]
            sizes[axis] = math.floor(old[axis] * scales[axis] + 0.5)
    else:
        for axis, scale in zip(axes, node.numbers("scales"), strict=True):
            sizes[axis], scales[axis] = math.floor(np.float32(old[axis]) * np.float32(scale)), short(scale)
    if min(sizes) < 1:
        raise Refusal("its output is empty")
    return sizes, scales


def _modes(node: Node, scales: list[float], exact: bool) -> dict[str, Any]:
    mode = node.choice("mode", ("nearest", "linear", "cubic")[: 2 if node.version < 11 else 3])
    if node.version < 11:
        shrinks = any(scale < 1 for scale in scales)
        if mode == "nearest" and shrinks and max(scales) > 1:
            raise Refusal("shrinks one axis and enlarges another, which opset 10 leaves undefined")
        coordinates, rounding = "asymmetric", "ceil" if shrinks else "floor"
    else:
        rounding = node.choice("nearest_mode", ROUNDINGS)
        stated = node.attribute("coordinate_transformation_mode")
        if (stated, mode, rounding) == ("tf_half_pixel_for_nn", "nearest", "floor"):
            coordinates, rounding = "half_pixel", "round_prefer_ceil"  # the same cells
        else:
            coordinates = node.choice("coordinate_transformation_mode", COORDINATES)
    # The first concerns cropping, and the others only the filters, which read them.
    node.without_effect("extrapolation_value", "cubic_coeff_a", "exclude_outside")
    if coordinates == "align_corners" and not exact:
        raise Refusal("`align_corners` with a scale that gives no whole size is ambiguous: runtimes disagree on it")
    return {"mode": mode, "coordinates": coordinates} | ({"rounding": rounding} if mode == "nearest" else {})
