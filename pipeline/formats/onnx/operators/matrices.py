"""Matrix products. A bias is left as an `add`, for `rewrites/absorption.py` to move into the `dense`."""

from pipeline.formats.onnx.building import binary, permute, reshape, with_rank
from pipeline.formats.onnx.draft import Layer, constant, layer
from pipeline.formats.onnx.node import Node, converts


def _product(a: Layer, b: Layer) -> Layer:
    if b.is_constant and b.rank == 2 and a.rank > 0:
        weight = {"weight": b.value.T}
        return layer("dense", a, tensors=weight, name=b.name, out=b.shape[1], bias=False, axis=a.rank - 1)
    if b.rank == 1:
        y = _product(a, reshape(b, (*b.shape, 1)))
        return reshape(y, y.shape[:-1])
    rank = max(a.rank, b.rank)
    y = layer("matmul", with_rank(a, rank), with_rank(b, rank))
    return reshape(y, (*y.shape[:-2], y.shape[-1])) if a.rank == 1 else y


@converts("MatMul", to="`dense` with a constant matrix, else `matmul`")
def _matmul(node: Node) -> Layer:
    return _product(*node.inputs)


@converts("Gemm", to="`dense` with a constant matrix, else `matmul`")
def _gemm(node: Node) -> Layer:
    a, b, c = node.inputs[0], node.inputs[1], node.input(2)
    if node.attribute("transA") and a.rank > 1:
        a = permute(a, [*range(a.rank - 2), a.rank - 1, a.rank - 2])
    if node.attribute("transB"):
        b = permute(b, [1, 0])
    alpha, beta = node.attribute("alpha"), node.attribute("beta")
    y = _product(a, b if alpha == 1 else binary("mul", b, constant(alpha)))
    return binary("add", y, binary("mul", c, constant(beta))) if c and beta else y
