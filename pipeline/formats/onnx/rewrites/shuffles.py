"""Chains of reshapes, transposes and slices."""

import math
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

from pipeline.formats.onnx.building import permute, reshape
from pipeline.formats.onnx.draft import Layer, layer
from pipeline.layers import KINDS
from pipeline.layers.kind import Misfit, Shape

MOST_PERMUTED_AXES = 6


def named_shuffle(y: Layer, shared: set[Layer]) -> Layer | None:
    """Reshape, transpose, reshape: one layer, if some layer puts the values in the same order."""
    if y.kind != "reshape" or y.source.kind != "permute" or y.source.source.kind != "reshape":
        return None
    split = y.source.source
    x, walk = split.source, _walk(split.shape, y.source.params["axes"])
    for kind, params in _candidates(x, split, y):
        try:
            shuffle = KINDS[kind].resolve(params, [x.shape])["shuffle"]
        except Misfit:
            continue
        if shuffle.joined == y.shape and _walk(shuffle.split, shuffle.order) == walk:
            return permute(x, params["axes"]) if kind == "permute" else layer(kind, x, **params)
    return None


def _candidates(x: Layer, split: Layer, y: Layer) -> Iterator[tuple[str, dict[str, Any]]]:
    if sorted(x.shape) == sorted(y.shape) and 0 < x.rank <= MOST_PERMUTED_AXES:
        yield from (("permute", {"axes": axes}) for axes in permutations(range(x.rank)))
    for size in sorted(set(split.shape)):
        yield "channel_shuffle", {"groups": size}
        for kind in ("depth_to_space", "space_to_depth"):
            yield from ((kind, {"block": size, "order": order}) for order in ("crd", "dcr"))


def _walk(shape: Shape, order: Sequence[int]) -> list[tuple[int, int]]:
    """The fewest nested loops, each a count and a stride, that read a tensor in transposed order."""
    loops: list[tuple[int, int]] = []
    for axis in order:
        count, stride = shape[axis], math.prod(shape[axis + 1 :])
        if loops and loops[-1][1] == count * stride:
            loops[-1] = (loops[-1][0] * count, stride)
        elif count > 1:
            loops.append((count, stride))
    return loops


def permute_last(y: Layer, shared: set[Layer]) -> Layer | None:
    """Slice and squeeze before a transpose that moves the rows, as attention's does to part queries, keys and values.

    The rows then stay first, and the transposes that follow merge with this one.
    """
    if y.kind not in ("slice", "reshape") or y.source.kind != "permute" or y.source.params["axes"][0] == 0:
        return None
    x, axes = y.source.source, y.source.params["axes"]
    if y.kind == "slice":
        return permute(layer("slice", x, **{**y.params, "axis": axes[y.params["axis"]]}), axes)
    if y.source.shape[0] != 1:
        return None
    squeezed = reshape(x, x.shape[: axes[0]] + x.shape[axes[0] + 1 :])
    return reshape(permute(squeezed, [axis - (axis > axes[0]) for axis in axes[1:]]), y.shape)
