"""Operators that only move values."""

import math
from itertools import accumulate, pairwise

import numpy as np

from pipeline.formats.onnx.building import cut, expand, permute, reshape
from pipeline.formats.onnx.draft import Layer, layer
from pipeline.formats.onnx.node import Node, converts
from pipeline.formats.onnx.refusal import Refusal
from pipeline.layers.kind import show

FAR = 2**31 - 1  # exporters write this, or more, for "to the edge"
MOST_RUNS = 64


@converts("Reshape", to="`reshape`", moves=True)
def _reshape(node: Node) -> Layer:
    x, literal_zero = node.x, node.attribute("allowzero")
    sizes = [
        x.shape[axis] if size == 0 and not literal_zero else size for axis, size in enumerate(node.numbers("shape"))
    ]
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = math.prod(x.shape) // -math.prod(sizes)
    return reshape(x, sizes)


@converts("Flatten", to="`flatten`, `reshape`", moves=True)
def _flatten(node: Node) -> Layer:
    shape, axis = node.x.shape, node.attribute("axis")
    axis = axis if axis == len(shape) else node.axis(axis)
    return reshape(node.x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


@converts("Squeeze", to="`reshape`", moves=True)
def _squeeze(node: Node) -> Layer:
    shape = node.x.shape
    axes = node.axes() or [axis for axis, size in enumerate(shape) if size == 1]
    return reshape(node.x, [size for axis, size in enumerate(shape) if axis not in axes])


@converts("Unsqueeze", to="`reshape`", moves=True)
def _unsqueeze(node: Node) -> Layer:
    sizes = list(node.x.shape)
    for axis in sorted(node.axes(rank=len(sizes) + len(node.numbers("axes")))):
        sizes.insert(axis, 1)
    return reshape(node.x, sizes)


@converts("Transpose", to="`permute`", moves=True)
def _transpose(node: Node) -> Layer:
    axes = node.attribute("perm", range(node.x.rank)[::-1])
    if sorted(axes) != list(range(node.x.rank)):
        raise Refusal(f"`perm`, {show(axes)}, must name each axis of {show(node.x.shape)} once")
    return permute(node.x, axes)


@converts("DepthToSpace", "SpaceToDepth", to="`depth_to_space`, `space_to_depth`", moves=True)
def _blocks(node: Node) -> Layer:
    kind = "depth_to_space" if node.operator == "DepthToSpace" else "space_to_depth"
    order = node.choice("mode", ("DCR", "CRD"), otherwise="DCR").lower()
    return layer(kind, node.x, block=node.attribute("blocksize"), order=order)


@converts("Expand", to="`expand`", moves=True)
def _expand(node: Node) -> Layer:
    return expand(node.x, np.broadcast_shapes(node.x.shape, tuple(node.numbers("shape"))))


@converts("Where", to="the input that it chooses", limits="A constant condition, the same everywhere.", moves=True)
def _where(node: Node) -> Layer:
    choices = set(node.numbers("condition"))
    if len(choices) != 1:
        raise Refusal("`condition` must be the same everywhere")
    return expand(node.inputs[1 if all(choices) else 2], np.broadcast_shapes(*(each.shape for each in node.inputs)))


@converts("Tile", to="`expand`, `reshape`", moves=True)
def _tile(node: Node) -> Layer:
    y = node.x
    for axis, (size, times) in enumerate(zip(y.shape, node.numbers("repeats"), strict=True)):
        if times < 1:
            raise Refusal("its output is empty")
        before, after = y.shape[:axis], y.shape[axis + 1 :]
        y = expand(reshape(y, (*before, 1, size, *after)), (*before, times, size, *after))
        y = reshape(y, (*before, times * size, *after))
    return y


@converts("Concat", to="`concat`", moves=True)
def _concat(node: Node) -> Layer:
    axis = node.axis(node.attribute("axis"))
    return _join([each for each in node.inputs if 0 not in each.shape], axis)


def _join(parts: list[Layer], axis: int) -> Layer:
    return parts[0] if len(parts) == 1 else layer("concat", *parts, axis=axis)


@converts("Split", to="a `slice` for each part", moves=True)
def _split(node: Node) -> list[Layer]:
    axis = node.axis(node.attribute("axis"))
    size, count = node.x.shape[axis], node.attribute("num_outputs", len(node.proto.output))
    share = -(-size // count)
    sizes = node.numbers("split") or [share] * (count - 1) + [size - share * (count - 1)]
    if sum(sizes) != size or len(sizes) != len(node.proto.output) or min(sizes) < 0:
        raise Refusal(f"parts of {show(sizes)} do not suit {len(node.proto.output)} outputs and an axis of {size}")
    return [cut(node.x, axis, begin, end) for begin, end in pairwise(accumulate([0, *sizes]))]


@converts("Slice", to="a `slice` for each axis", moves=True)
def _slice(node: Node) -> Layer:
    y, starts = node.x, node.numbers("starts")
    axes, steps = node.axes() or range(len(starts)), node.numbers("steps") or [1] * len(starts)
    for axis, begin, end, step in zip(axes, starts, node.numbers("ends"), steps, strict=True):
        size = y.shape[axis]
        if step < 0 and begin < -size:
            begin = 0  # where Python would take nothing
        # The axis may be the batch, so an end that is merely beyond its present size is not yet the edge.
        to_edge = end >= FAR if step > 0 else end <= -FAR
        y = cut(y, axis, max(-FAR, min(begin, FAR)), None if to_edge else end, max(-FAR, min(step, FAR)))
    return y


@converts("Gather", to="`slice`, `concat`", limits=f"Constant indices, in up to {MOST_RUNS} even runs.", moves=True)
def _gather(node: Node) -> Layer:
    x, axis = node.x, node.axis(node.attribute("axis"))
    size, indices = x.shape[axis], node.numbers("indices")
    if not indices or not all(-size <= index < size for index in indices):
        raise Refusal(f"`indices` is empty, or reaches beyond an axis of {size}")
    runs = _even_runs([index % size for index in indices])
    if len(runs) > MOST_RUNS:
        raise Refusal(f"`indices` makes {len(runs)} evenly spaced runs; the limit is {MOST_RUNS}")
    y = _join([cut(x, axis, run.start, run.stop if run.stop >= 0 else None, run.step) for run in runs], axis)
    return reshape(y, (*x.shape[:axis], *node.inputs[1].shape, *x.shape[axis + 1 :]))


def _even_runs(indices: list[int]) -> list[range]:
    runs: list[range] = []
    for index in indices:
        step = index - runs[-1][-1] if runs else 0
        if step and (len(runs[-1]) == 1 or step == runs[-1].step):
            runs[-1] = range(runs[-1].start, index + (1 if step > 0 else -1), step)
        else:
            runs.append(range(index, index + 1))
    return runs
