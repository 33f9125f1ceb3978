"""Padding and resizing."""

import math
from typing import Any

import numpy as np

from pipeline.formats.onnx.building import cut, inverse, permute, reshape, short
from pipeline.formats.onnx.draft import Layer, layer
from pipeline.formats.onnx.node import Node, converts
from pipeline.formats.onnx.refusal import Refusal

COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")


@converts("Pad", to="`pad`", limits="A finite value.", moves=True)
def _pad(node: Node) -> Layer:
    y, pads = node.x, node.numbers("pads")
    axes = node.axes() or range(y.rank)
    mode = node.choice("mode", ("constant", "reflect", "edge", "wrap"))
    value = short([*node.numbers("constant_value"), node.attribute("value", 0.0)][0])
    if mode == "constant" and not math.isfinite(value):
        raise Refusal(f"pads with {value}; the value must be finite")
    widths = [[0, 0] for _ in y.shape]
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        y = cut(y, axis, max(-before, 0), after if after < 0 else None)
        widths[axis] = [max(before, 0), max(after, 0)]
    if not any(map(any, widths)):
        return y
    return layer("pad", y, widths=widths, mode=mode, value=value if mode == "constant" else 0.0)


@converts(
    "Resize",
    "Upsample",
    to="`resize`",
    limits="Nearest or linear, along one or two axes; no `tf_crop_and_resize`; no `antialias` when shrinking.",
)
def _resize(node: Node) -> Layer:
    x, (sizes, scales) = node.x, _extents(node)
    axes = [axis for axis in range(x.rank) if scales[axis] != 1]
    exact = all(math.isclose(x.shape[axis] * scales[axis], sizes[axis], rel_tol=2e-7) for axis in axes)
    params = _modes(node, [scales[axis] for axis in axes], exact)
    if not axes:
        return x
    if len(axes) > 2:
        raise Refusal(f"resizes {len(axes)} axes; the limit is 2")

    # The layer works on the last axes of [N, C, H, W] or [N, C, L].
    if x.rank in (3, 4) and axes[0] >= 2:
        axes = list(range(2, x.rank))
    elif x.rank == 4 and set(axes) <= {1, 2}:
        axes = [1, 2]
    order = [axis for axis in range(x.rank) if axis not in axes] + axes
    y = permute(x, order)
    others = y.shape[: -len(axes)]
    if len(others) != 2:
        y = reshape(y, (math.prod(others[:1]), math.prod(others[1:]), *y.shape[-len(axes) :]))
    if exact and not all(float(scales[axis]).is_integer() for axis in axes):
        y = layer("resize", y, size=[sizes[axis] for axis in axes], **params)
    else:
        y = layer("resize", y, scale=[scales[axis] for axis in axes], **params)
    if list(y.shape[2:]) != [sizes[axis] for axis in axes]:
        raise Refusal("its size is rounded up from what its scale gives")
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
    mode, shrinks = node.choice("mode", ("nearest", "linear")), any(scale < 1 for scale in scales)
    if node.version < 11:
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
    # These concern cubic and cropping; leaving out what is outside makes a linear blend repeat the edge, as it does.
    node.without_effect("cubic_coeff_a", "extrapolation_value", "exclude_outside")
    if node.attribute("antialias") and mode == "linear" and shrinks:
        raise Refusal("`antialias` is not supported when shrinking")
    if coordinates == "align_corners" and not exact:
        raise Refusal("`align_corners` with a scale that gives no whole size is ambiguous: runtimes disagree on it")
    usual = "asymmetric" if mode == "nearest" else "half_pixel"
    params = {"mode": mode, "coordinates": None if coordinates == usual else coordinates}
    return params | ({"rounding": rounding} if mode == "nearest" else {})
