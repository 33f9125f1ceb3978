"""The element-wise kernel. With no steps it is the strided copy that converts, permutes, slices and joins."""

import math
from collections.abc import Sequence

from pipeline.errors import ModelError
from pipeline.layers.kind import show
from pipeline.operators.body import BodyWriter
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
    target, output = draft.target, epilogue.output
    in_place = epilogue.in_place(source)
    source, epilogue = _as_matrices(source, epilogue)
    length = source.shape[-1]
    width = vector_width(target, length, output.dtype)
    writer = BodyWriter(target)
    if turns := len(source.shape) == 3:
        tall = vector_width(target, source.shape[1], source.dtype)
        reader, rows = writer.bind("source", source, 1, tall), source.shape[0] * divide_up(source.shape[1], tall)
    else:
        reader, rows = writer.bind("source", source, 1, width), source.shape[0]
    extent = (rows, divide_up(length, width))
    choice = draft.choose(
        item_choices(target, method, divide_up(draft.output.size, width * (reader.width if turns else 1)))
    )
    # Where reads and writes run in different directions, narrow tiles use up each line of the cache while it is there.
    crosses = any(abs(tensor.stride(-1)) > 2 for tensor in (source, *epilogue.tensors()))
    tile = tile_items(target, extent, math.prod(choice.tile), reader.width if turns else 1, widest=8 if crosses else 0)
    if turns and target.is_cpu:  # long stretches of both tensors, which the hardware can prefetch
        across = min(extent[1], 64)
        tile = (min(tile[0] * tile[1], 512) // across + 1, across)
    values = {"source": reader, "epilogue": epilogue.bind(writer, len(source.shape) - 1, width)}
    template = "transpose.cl" if turns else "elementwise.cl"
    draft.launches.append(writer.write(template, extent, tile, values, in_place=in_place))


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
    for axis in reversed(split.order) if middle else ():
        if axis in outer and axis not in middle and is_even(source, [axis, *middle]):
            middle.insert(0, axis)
    turns = middle and split.merge(columns).stride(0) not in (0, 1)
    groups = ([axis for axis in outer if axis not in middle], middle, columns) if turns else (outer, columns)
    return split.merge(*groups), epilogue.view(lambda tensor: tensor.reshape(*shape).merge(*groups))
