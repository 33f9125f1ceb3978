"""Resizing with a filter that `resize` lacks: along one axis it is a fixed matrix, and so a `dense`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pipeline.formats.onnx.draft import Layer, layer
from pipeline.formats.onnx.node import Node
from pipeline.formats.onnx.refusal import Refusal
from pipeline.layers.kind import Array
from pipeline.layers.resampling import resize_positions

LONGEST_AXIS = 4096


def _triangle(distance: Array) -> Array:
    return np.maximum(1 - distance, 0)


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.select([distance <= 1, distance < 2], [near, far])


def filter_axis(node: Node, x: Layer, axis: int, new: int, scale: float, coordinates: str) -> Layer:
    old = x.shape[axis]
    if max(old, new) > LONGEST_AXIS:
        raise Refusal(f"resizes {old} cells to {new}; the limit for `cubic` and `antialias` is {LONGEST_AXIS}")
    shape: Callable[[Array], Array] = _triangle
    if node.attribute("mode") == "cubic":
        shape = partial(_cubic, a=node.attribute("cubic_coeff_a"))
    stretch = max(1, 1 / scale) if node.attribute("antialias") else 1
    margin = int(2 * stretch) + 2
    cells = np.arange(-margin, old + margin)
    weights = shape(np.abs(resize_positions(coordinates, old, new, scale)[:, None] - cells) / stretch)
    matrix = weights[:, margin:-margin].copy()
    if not node.attribute("exclude_outside"):  # cells beyond an edge repeat it
        matrix[:, 0] += weights[:, :margin].sum(1)
        matrix[:, -1] += weights[:, -margin:].sum(1)
    matrix /= matrix.sum(1, keepdims=True)
    return layer("dense", x, tensors={"weight": matrix}, name="resize", out=new, bias=False, axis=axis)
