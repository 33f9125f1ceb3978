"""Padding and resizing: one kernel that looks each output coordinate up in a table for its axis."""

import numpy as np

from pipeline.layers.kind import Array
from pipeline.layers.resampling import resize_sources
from pipeline.operators.body import BodyWriter
from pipeline.operators.epilogue import epilogue_of
from pipeline.operators.operator import Draft
from pipeline.operators.templates import literal
from pipeline.operators.tensor import Tensor, divide_up
from pipeline.operators.tiling import item_choices, tile_items, vector_width

Lookup = dict[str, Array]  # `low`: the input position, or -1 for the fill; to blend two, `high` and `share` as well


def configure_pad(draft: Draft) -> None:
    params, lookups = draft.node.params, {}
    fill = {"constant_values": -1} if params["mode"] == "constant" else {}
    for axis, (size, widths) in enumerate(zip(draft.inputs[0].shape, params["widths"], strict=True)):
        if any(widths):
            lookups[axis] = {"low": np.pad(np.arange(size), widths, params["mode"], **fill)}
    _look_up(draft, lookups, params["value"] if fill else None)


def configure_resize(draft: Draft) -> None:
    shape, lookups = draft.inputs[0].shape, {}
    for axis in range(2, len(shape)):
        low, high, share = resize_sources(draft.node.params, axis, shape[axis])
        lookups[axis] = {"low": low, "high": high, "share": share} if share.any() else {"low": low}
    _look_up(draft, lookups, None)


def _starts(lookup: Lookup, size: int, width: int) -> Array | None:
    """For each vector of outputs, the start of one vector of inputs that holds all they need, if each has one."""
    if size < width or width == 1:
        return None
    places = np.stack([lookup["low"], lookup.get("high", lookup["low"])])
    blocks = np.pad(places, [(0, 0), (0, -places.shape[1] % width)], constant_values=-1).reshape(2, -1, width)
    starts = np.where(blocks < 0, size, blocks).min((0, 2)).clip(max=size - width)
    return starts if (blocks.max((0, 2)) < starts + width).all() else None


def _look_up(draft: Draft, lookups: dict[int, Lookup], fill: float | None) -> None:
    target, output = draft.target, draft.output
    *outer, inner = output.order
    width, starts = vector_width(target, output.shape[inner], output.dtype), None
    if inner in lookups:
        starts = _starts(lookups[inner], draft.inputs[0].shape[inner], width) if "clang" in target.features else None
        width = 1 if starts is None else width
    if starts is not None:
        below = np.repeat(starts, width)[: output.shape[inner]]
        lookups[inner] |= {name: lookups[inner][name] - below for name in lookups[inner] if name != "share"}
    extent = (output.size // output.shape[inner], divide_up(output.shape[inner], width))
    choice = draft.choose(item_choices(target, "lookup", extent[0] * extent[1]))
    writer = BodyWriter(target)
    values = {
        "x": writer.bind("source", draft.inputs[0], inner, width, anywhere=starts is not None),
        "starts": None if starts is None else writer.bind("starts", Tensor.table(starts, "constant")),
        "epilogue": epilogue_of(draft).bind(writer, inner, width),
        "lookups": {
            axis: {
                name: writer.bind(f"{name}s{axis}", Tensor.table(table, "constant"), 0, width if axis == inner else 1)
                for name, table in lookup.items()
            }
            for axis, lookup in lookups.items()
        },
        "blended": [axis for axis, lookup in lookups.items() if "share" in lookup],
        "outer": outer,
        "inner": inner,
        "fill": None if fill is None else literal(fill),
    }
    draft.launches.append(writer.write("lookup.cl", extent, tile_items(target, extent, *choice.tile), values))
