"""The element-wise kernel. With no steps it is the strided copy that converts, permutes, slices and joins."""

import math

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
    rows, length = source.shape
    width = vector_width(target, length, output.dtype)
    extent = (rows, divide_up(length, width))
    choice = draft.choose(item_choices(target, method, divide_up(draft.output.size, width)))
    # A transposing copy takes narrow tiles, so that each line it fetches is used up by the next few rows.
    transposes = any(abs(tensor.stride(1)) > 2 for tensor in (source, *epilogue.tensors()))
    tile = tile_items(target, extent, math.prod(choice.tile), widest=8 if transposes else 0)
    writer = BodyWriter(target)
    values = {"source": writer.bind("source", source, 1, width), "epilogue": epilogue.bind(writer, 1, width)}
    draft.launches.append(writer.write("elementwise.cl", extent, tile, values, in_place=in_place))


def _as_matrices(source: Tensor, epilogue: Epilogue) -> tuple[Tensor, Epilogue]:
    """[rows, columns] in the output's memory order, with the longest columns that are evenly spaced in every tensor."""
    tensors = (source, *epilogue.tensors())
    digits = tuple(mode.size for axis in epilogue.output.axes for mode in axis)
    shape = digits if digits and all(tensor.try_reshape(digits) for tensor in tensors) else source.shape
    order = epilogue.output.reshape(*shape).order

    def matrix(tensor: Tensor, cut: int) -> Tensor:
        return tensor.reshape(*shape).merge(order[:cut], order[cut:])

    cuts = range(len(order))
    cut = next((cut for cut in cuts if all(len(matrix(tensor, cut).axes[1]) <= 1 for tensor in tensors)), cuts[-1])
    return matrix(source, cut), epilogue.view(lambda tensor: matrix(tensor, cut))
