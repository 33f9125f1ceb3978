"""The element-wise kernel. With no steps it is the strided copy that converts, permutes, slices and joins."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pipeline.errors import ModelError
from pipeline.layers.kind import show
from pipeline.operators.body import Body, BodyWriter, Pair
from pipeline.operators.epilogue import Epilogue, epilogue_of, steps_of
from pipeline.operators.operator import Draft
from pipeline.operators.tensor import Tensor, divide_up
from pipeline.operators.tiling import item_choices, tile_items, vector_width


def configure_elementwise(draft: Draft) -> None:
    node, output = draft.node, draft.output
    main = next((name for name in node.inputs if draft.operands[name].shape == output.shape), node.inputs[0])
    epilogue = epilogue_of(draft, *steps_of(draft, node.as_step(main)))
    draft.flops = output.size * len(epilogue.steps)
    apply(draft, draft.operands[main].broadcast(output.shape), epilogue)


def configure_batch_norm(draft: Draft) -> None:
    node = draft.node
    if reason := batch_norm_fault(draft.inputs[0], draft.output, node.shape[1]):
        raise ModelError(f"{node.layers[0]}: {reason}")
    configure_elementwise(draft)


def batch_norm_fault(x: Tensor, y: Tensor, channels: int) -> str:
    """Why batch norm with vectors of this length cannot run from x to y, or nothing."""
    if x.shape[1] != channels:
        return f"the vectors have {channels} values, but the {x.layout} input has {x.shape[1]} channels"
    sides = {"shape": (show(x.shape), show(y.shape)), "type": (x.dtype, y.dtype), "layout": (x.layout, y.layout)}
    return next((f"the input's {name} is {a}, but the output's is {b}" for name, (a, b) in sides.items() if a != b), "")


def copy(draft: Draft, source: Tensor, destination: Tensor) -> None:
    apply(draft, source, Epilogue(destination), "copy")


def apply(draft: Draft, source: Tensor, epilogue: Epilogue, method: str = "elementwise") -> None:
    in_place = epilogue.in_place(source)
    source, epilogue = _as_matrices(source, epilogue)
    write = _straight if len(source.shape) == 2 else _woven if _weaves(source, epilogue.output) else _turned
    draft.launches.append(replace(write(draft, source, epilogue, method), in_place=in_place))


def _tile(draft: Draft, method: str, extent: Pair, work: int = 1, widest: int = 0) -> Pair:
    choice = draft.choose(item_choices(draft.target, method, draft.output.size // (4 * work)))
    return tile_items(draft.target, extent, math.prod(choice.tile), work, widest)


def _straight(draft: Draft, source: Tensor, epilogue: Epilogue, method: str) -> Body:
    writer, (rows, length) = BodyWriter(draft.target), source.shape
    width = vector_width(draft.target, length, epilogue.output.dtype)
    extent = (rows, divide_up(length, width))
    # Where a tensor runs the other way, narrow tiles use up each line of the cache while it is there.
    crosses = any(abs(tensor.stride(1)) > 2 for tensor in (source, *epilogue.tensors()))
    values = {"source": writer.bind("source", source, 1, width), "epilogue": epilogue.bind(writer, 1, width)}
    return writer.write("elementwise.cl", extent, _tile(draft, method, extent, widest=8 * crosses), values)


def _turned(draft: Draft, source: Tensor, epilogue: Epilogue, method: str) -> Body:
    target, writer, (count, height, length) = draft.target, BodyWriter(draft.target), source.shape
    tall, wide = vector_width(target, height, source.dtype), vector_width(target, length, epilogue.output.dtype)
    extent = (count * divide_up(height, tall), divide_up(length, wide))
    tile = _tile(draft, method, extent, tall, widest=8)
    if target.is_cpu:  # long stretches of both tensors, which the hardware can prefetch
        across = min(extent[1], 64)
        tile = (divide_up(min(tile[0] * tile[1], 256), across), across)
    values = {"source": writer.bind("source", source, 1, tall), "epilogue": epilogue.bind(writer, 2, wide)}
    return writer.write("transpose.cl", extent, tile, values)


def _weaves(source: Tensor, output: Tensor) -> str:
    """Whether a turn with one very short side "joins" a few lines into one or "parts" them."""
    _, height, length = source.shape
    if length <= 4 < height and output.merge([1, 2]).has_neighbours(0):
        return "joins"
    return "parts" if height <= 4 < length and source.merge([2, 1]).has_neighbours(0) else ""


def _woven(draft: Draft, source: Tensor, epilogue: Epilogue, method: str) -> Body:
    writer, joins = BodyWriter(draft.target), _weaves(source, epilogue.output) == "joins"
    lines, length = sorted(source.shape[1:])
    width = vector_width(draft.target, length, epilogue.output.dtype)
    extent = (source.shape[0], divide_up(length, width))
    if joins:
        source, epilogue = source.permute(0, 2, 1), epilogue.view(lambda tensor: tensor.merge([0], [1, 2]))
    else:
        source = source.merge([0], [2, 1])
    values = {
        "source": writer.bind("source", source, len(source.shape) - 1, width),
        "epilogue": epilogue.bind(writer, len(epilogue.output.shape) - 1, width),
        "joins": joins,
        "lines": lines,
    }
    return writer.write("weave.cl", extent, _tile(draft, method, extent, lines), values)


def _as_matrices(source: Tensor, epilogue: Epilogue) -> tuple[Tensor, Epilogue]:
    """[rows, columns] in the output's memory order, with the longest columns that are evenly spaced in every tensor.

    If the source has its neighbours along other axes than the columns, those become a middle axis.
    """
    tensors = (source, *epilogue.tensors())
    digits = tuple(mode.size for axis in epilogue.output.axes for mode in axis)
    shape = digits if digits and all(tensor.try_reshape(digits) for tensor in tensors) else source.shape
    order, split = epilogue.output.reshape(*shape).order, source.reshape(*shape)

    def is_even(tensor: Tensor, axes: Sequence[int]) -> bool:
        return len(tensor.reshape(*shape).merge(axes).axes[0]) <= 1

    cuts = range(len(order))
    cut = next((cut for cut in cuts if all(is_even(tensor, order[cut:]) for tensor in tensors)), cuts[-1])
    outer, columns = order[:cut], order[cut:]
    middle = [axis for axis in outer if split.stride(axis) == 1 and is_even(source, [axis])][:1]
    # A few columns are better woven into one axis of the source than turned with all that follow it.
    for axis in reversed(split.order) if middle and split.merge(columns).shape[0] > 4 else ():
        if axis in outer and axis not in middle and is_even(source, [axis, *middle]):
            middle.insert(0, axis)
    turns = middle and split.merge(columns).stride(0) not in (0, 1)
    groups = ([axis for axis in outer if axis not in middle], middle, columns) if turns else (outer, columns)
    return split.merge(*groups), epilogue.view(lambda tensor: tensor.reshape(*shape).merge(*groups))
