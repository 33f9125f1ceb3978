"""Ways to add a layer that give the simplest form at once: steps that do nothing vanish and constants are folded."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.formats.onnx.draft import LARGEST, Layer, constant, is_finite, layer
from pipeline.formats.onnx.refusal import Refusal
from pipeline.layers import KINDS
from pipeline.layers.kind import Array, show


def short(number: Any) -> float:
    """The shortest decimal that is the same float32: 1e-05, not 9.999999747378752e-06."""
    return float(str(np.float32(number)))


def uniform(x: Layer) -> float | None:
    """The one finite number that fills a constant, if there is one."""
    if not x.is_constant or not x.value.size:
        return None
    first = x.value.flat[0]
    return short(first) if abs(float(first)) <= LARGEST and (x.value == first).all() else None


def has_equal_rows(x: Layer) -> bool:
    return x.is_constant and x.rank > 0 and x.shape[0] > 1 and bool((x.value == x.value[:1]).all())


def reshape(x: Layer, shape: Sequence[int]) -> Layer:
    shape = tuple(shape)
    if math.prod(shape) != math.prod(x.shape) or min(shape, default=1) < 0:
        raise Refusal(f"{show(shape)} cannot hold the values of {show(x.shape)}")
    while x.shape != shape and _only_reshapes(x):
        x = x.source
    if x.shape == shape:
        return x
    return constant(x.value.reshape(shape), x.name) if x.is_constant else Layer("reshape", shape, (x,))


def _only_reshapes(x: Layer) -> bool:
    return x.kind == "reshape" or (x.kind == "permute" and keeps_order(x.source, x.params["axes"]))


def keeps_order(x: Layer, axes: Sequence[int]) -> bool:
    """Whether a permutation moves only axes of size 1."""
    moved = [axis for axis in axes if x.shape[axis] > 1]
    return moved == sorted(moved)


def with_rank(x: Layer, rank: int) -> Layer:
    return reshape(x, (1,) * (rank - x.rank) + x.shape)


def permute(x: Layer, axes: Sequence[int]) -> Layer:
    if x.kind == "permute":
        x, axes = x.source, [x.params["axes"][axis] for axis in axes]
    if list(axes) == list(range(x.rank)):
        return x
    return constant(x.value.transpose(axes), x.name) if x.is_constant else layer("permute", x, axes=list(axes))


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def is_permuted(x: Layer | None, axes: Sequence[int]) -> bool:
    return x is not None and x.kind == "permute" and x.params["axes"] == axes


def inverse(axes: Sequence[int]) -> list[int]:
    return [list(axes).index(axis) for axis in range(len(axes))]


def cut(x: Layer, axis: int, begin: int | None, end: int | None, step: int = 1) -> Layer:
    end = None if step > 0 and end == x.shape[axis] else end
    if (begin or None, end, step) == (None, None, 1):
        return x
    if step and not range(x.shape[axis])[begin:end:step]:
        return constant(np.zeros((*x.shape[:axis], 0, *x.shape[axis + 1 :]), np.float32))  # for a Concat to leave out
    return layer("slice", x, axis=axis, begin=begin if step < 0 else begin or None, end=end, step=step)


def expand(x: Layer, shape: Sequence[int]) -> Layer:
    x = with_rank(x, len(shape))
    return x if x.shape == tuple(shape) else layer("expand", x, shape=list(shape))


def affine(x: Layer, scale: float = 1.0, shift: float = 0.0) -> Layer:
    # Products such as 6 × 0.16666667 miss 1 by a rounding of float32.
    scale = 1.0 if abs(scale - 1) < 1.5e-7 else short(scale)
    return x if (scale, shift) == (1, 0) else layer("affine", x, scale=scale, shift=short(shift))


def is_scaling(x: Layer) -> bool:
    return x.kind == "affine" and x.params["shift"] == 0


def clip(x: Layer, low: float | None, high: float | None) -> Layer:
    low = None if low is None or low <= -LARGEST else low
    high = None if high is None or high >= LARGEST else high
    if low is None and high is None:
        return x
    if low == 0 and high in (None, 6):
        return layer("relu6" if high else "relu", x)
    if low is not None and high is not None:
        low = min(low, high)  # ONNX lets the upper limit win
    return layer("clip", x, min=low, max=high)


def binary(kind: str, x: Layer, y: Layer) -> Layer:
    """With ONNX's broadcasting."""
    if x.is_constant and y.is_constant:
        with np.errstate(all="ignore"):
            return constant(KINDS[kind].reference({}, [_float(x), _float(y)], {}), x.name or y.name)
    rank = max(x.rank, y.rank)
    x, y = with_rank(x, rank), with_rank(y, rank)
    general = layer(kind, x, y)
    if x.is_constant and kind in ("add", "mul", "maximum", "minimum"):
        x, y = y, x
    if x is y and kind == "mul":
        return layer("square", x)
    if general.shape == x.shape and (number := uniform(y)) is not None and (simple := _with_number(kind, x, number)):
        return simple
    if general.shape == y.shape and (number := uniform(x)) is not None and kind in ("sub", "div"):
        return affine(y, -1, number) if kind == "sub" else affine(layer("reciprocal", y), number)
    # A constant made for the whole batch serves any batch once it is cut to one row.
    x, y = (
        constant(a.value[:1], a.name) if has_equal_rows(a) and a.shape[0] == b.shape[0] else a
        for a, b in ((x, y), (y, x))
    )
    return layer(kind, x, y)


def _float(x: Layer) -> Array:
    return x.value.astype(np.float32, copy=False)


def _with_number(kind: str, x: Layer, number: float) -> Layer | None:
    match kind, number:
        case "add" | "sub", _:
            return affine(x, shift=number if kind == "add" else -number)
        case "mul", _:
            return affine(x, number)
        case "div", _ if 1e-30 < abs(number) < 1e30:
            return affine(x, 1 / number)
        case "maximum", _:
            return clip(x, number, None)
        case "minimum", _:
            return clip(x, None, number)
        case "pow", 1:
            return x
        case "pow", 2 | 0.5 | -1:
            return layer({2: "square", 0.5: "sqrt", -1: "reciprocal"}[number], x)
        case "pow", 3:
            return layer("mul", layer("square", x), x)
        case "pow", -0.5:
            return layer("reciprocal", layer("sqrt", x))
    return None


def channel_vector(x: Layer, like: Layer) -> Array | None:
    """The values of a constant that varies along the channels of `like` alone."""
    return varying_along(x, like, [1]) if like.rank > 1 else None


def varying_along(x: Layer, like: Layer, axes: Sequence[int]) -> Array | None:
    """The values of a finite constant that spans exactly these axes of `like`, without its other axes."""
    spanning = tuple(size if axis in axes else 1 for axis, size in enumerate(like.shape))
    fits = x.is_constant and x.shape == spanning and is_finite(x.value)
    return x.value.reshape([like.shape[axis] for axis in axes]) if fits else None
