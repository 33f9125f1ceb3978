"""How each value is laid out in memory, and when a node's input has to be converted first."""

from dataclasses import dataclass

from pipeline.graph.graph import Node, Port
from pipeline.layers.kind import Shape
from pipeline.operators.accessor import Vectors
from pipeline.operators.gemm.product import FEW_CHANNELS
from pipeline.operators.target import Target
from pipeline.operators.tensor import Role, Tensor

_SPLITS_AXES = ("concat", "stack", "slice", "group_norm", "instance_norm")


@dataclass(frozen=True)
class Form:
    dtype: str
    order: tuple[int, ...]  # of the axes, outermost first
    block: int = 0  # channels kept together, innermost

    def new(self, name: str, shape: Shape, role: Role = "arena") -> Tensor:
        if not self.block:
            return Tensor.new(name, role, shape, self.dtype, self.order)
        images, channels, *size = shape
        blocks = Tensor.new(
            name, role, (images, channels // self.block, self.block, *size), self.dtype, (0, 1, 3, 4, 2)
        )
        return blocks.merge([0], [1, 2], [3], [4])


def _last(axis: int, rank: int) -> tuple[int, ...]:
    return (*(each for each in range(rank) if each != axis), axis)


def port_tensor(port: Port, role: Role) -> Tensor:
    rank = len(port.shape)
    return Form(port.dtype, _last(1 if port.layout == "nhwc" else rank - 1, rank)).new(port.name, port.shape, role)


def _summed_axis(node: Node, rank: int) -> int | None:
    """The axis along which the node's kernel wants neighbours in memory."""
    if "window" in node.params:
        return 1
    return {"dense": node.params.get("axis"), "matmul": rank - 1}.get(node.kind)


def form_for(node: Node, shape: Shape, target: Target, like: Tensor | None = None) -> Form:
    """The form of a node's result or input. Where nothing speaks for another order, it is that of `like`."""
    rank, layout, dtype = len(shape), node.options.layout, node.options.dtype
    if rank == 4 and layout != "auto":
        block = max(8, target.vector_width)
        splits = node.kind in _SPLITS_AXES or "shuffle" in node.params or 1 < node.params.get("groups", 1) < shape[1]
        blocked = layout == "blocked" and shape[1] % block == 0 and not splits
        return Form(dtype, _last(3 if layout == "nchw" else 1, 4), block if blocked else 0)
    if (axis := _summed_axis(node, rank)) is not None:
        return Form(dtype, _last(axis, rank))
    if like is not None and len(like.shape) == rank and all(like.stride(a) for a in range(rank) if shape[a] > 1):
        return Form(dtype, like.order)
    return Form(dtype, _last(1 if rank == 4 else rank - 1, rank))


def result_form(node: Node, main: Tensor | None, target: Target) -> Form:
    form = form_for(node, node.shape, target, main)
    if (
        "shuffle" in node.params
        and main
        and (node.params["shuffle"].is_reshape or len(node.shape) not in (len(main.shape), 4))
    ):
        form = Form(form.dtype, tuple(range(len(node.shape))))
    if form.block and main is not None and 1 < node.params.get("groups", 1) != main.shape[1]:
        form = Form(form.dtype, form.order)
    return Form("f32", form.order, form.block) if node.kind in ("argmax", "argmin") else form


def conversion(node: Node, x: Tensor, target: Target) -> Form | None:
    """The form that this input of the node must be given, unless it will do as it is."""
    rank = len(x.shape)
    if "shuffle" in node.params:
        shuffle = node.params["shuffle"]
        return None if shuffle.is_reshape or x.try_reshape(shuffle.split) else Form(x.dtype, tuple(range(rank)))
    form = form_for(node, x.shape, target, x)
    if node.kind == "slice":
        return None if x.is_plain else Form(x.dtype, form.order)
    if node.kind == "batch_norm":
        wanted = form.new("", x.shape)
        return None if (x.dtype, x.layout) == (wanted.dtype, wanted.layout) else form
    if node.kind == "conv" and x.shape[1] <= FEW_CHANNELS:  # a first layer reads the caller's array as it is
        return None
    axis = _summed_axis(node, rank)
    if node.kind in ("expand", "concat", "stack") or (
        x.storage.role == "constant" and (axis is None or node.kind == "matmul")
    ):
        return None
    if rank == 4 and node.options.layout != "auto":
        misplaced = x.layout != form.new("", x.shape).layout
    else:
        misplaced = not x.is_plain or (axis is not None and not x.has_neighbours(axis))
    if node.shortcut and not Vectors.of(x, 1, 8).are_whole:  # one instruction reads either input
        return form
    # Element-wise work may as well convert the caller's array itself.
    mistyped = x.dtype != form.dtype and (x.storage.role != "input" or axis is not None)
    return form if misplaced or mistyped else None
