"""Layers that only move values: a view of their input where strides can say it, and a copy elsewhere."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.graph.graph import Node
from pipeline.layers.kind import Shape
from pipeline.operators.elementwise import copy
from pipeline.operators.operator import Draft
from pipeline.operators.tensor import Mode, Tensor, coalesce
from pipeline.operators.weights import stored


def view_of(node: Node, inputs: Sequence[Tensor]) -> Tensor | None:
    """The node's result without a kernel, if there is such a view with one stride for each axis."""
    view = None
    if node.kind == "constant":
        if node.tensors:
            return stored(node, "weight", node.shape)
        with np.errstate(over="ignore"):
            value = Tensor.table(np.full((1,) * len(node.shape), node.params["value"], float), "constant")
        return value.broadcast(node.shape)
    if node.kind == "expand":
        return inputs[0].broadcast(node.shape)
    if node.kind == "slice":
        return inputs[0].slice(node.params["axis"], node.params["cells"])
    if node.kind == "concat":
        view = _adjoined(inputs, node.params["axis"])
    elif "shuffle" in node.params:
        split, order, joined = node.params["shuffle"]
        view = inputs[0].try_reshape(split)
        view = view and view.permute(*order).try_reshape(joined)
    return view if view and view.is_plain else None


def _adjoined(parts: Sequence[Tensor], axis: int) -> Tensor | None:
    """The tensor of which these are the consecutive slices."""
    first = parts[0]
    stride = first.stride(axis) or (parts[-1].offset - first.offset) // max(1, sum(p.shape[axis] for p in parts[:-1]))
    length = coalesce([Mode(sum(part.shape[axis] for part in parts), stride)])
    whole = replace(first, axes=(*first.axes[:axis], length, *first.axes[axis + 1 :]))
    return whole if slices(whole, axis, [part.shape for part in parts]) == list(parts) else None


def slices(whole: Tensor, axis: int, shapes: Sequence[Shape]) -> list[Tensor]:
    ends = np.cumsum([shape[axis] for shape in shapes]).tolist()
    return [whole.slice(axis, range(end - shape[axis], end)) for end, shape in zip(ends, shapes, strict=True)]


def configure_shuffle(draft: Draft) -> None:
    """The lowering has seen to it that the views used here exist."""
    shuffle, source = draft.node.params["shuffle"], draft.inputs[0]
    if not shuffle.is_reshape:
        source = source.reshape(*shuffle.split).permute(*shuffle.order)
    copy(draft, source, draft.output.reshape(*source.shape))


def configure_join(draft: Draft) -> None:
    """Inputs that were written straight to their place need no copy."""
    axis, inputs = draft.node.params["axis"], draft.inputs
    if draft.node.kind == "stack":
        inputs = [part.reshape(*part.shape[:axis], 1, *part.shape[axis:]) for part in inputs]
    for part, place in zip(inputs, slices(draft.output, axis, [part.shape for part in inputs]), strict=True):
        if part != place:
            copy(draft, part, place)


def configure_conversion(draft: Draft) -> None:
    copy(draft, draft.inputs[0], draft.output)
