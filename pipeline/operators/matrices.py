"""Dense layers and products of two tensors."""

from dataclasses import replace

from pipeline.operators.epilogue import biased, epilogue_of
from pipeline.operators.gemm.cores import core_choices, multiply
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Draft
from pipeline.operators.tensor import Tensor
from pipeline.operators.weights import fold, stored


def configure_dense(draft: Draft) -> None:
    _multiply(draft, dense_product(draft))


def dense_product(draft: Draft) -> Product:
    node, x = draft.node, draft.inputs[0]
    axis = node.params["axis"]
    weight = stored(node, "weight", (1, node.params["out"], x.shape[axis]), "staging")

    def rows(tensor: Tensor) -> Tensor:
        return tensor.merge([], [each for each in range(len(x.shape)) if each != axis], [axis])

    epilogue = biased(draft, fold(draft, weight.merge([1], [2])), axis).view(rows)
    draft.flops = 2 * draft.output.size * x.shape[axis]
    return replace(Product.of_matrices(rows(x), weight, epilogue, node.options.dtype), sparse=node.sparse)


def configure_matmul(draft: Draft) -> None:
    """The right operand takes the weights' place, and is packed on every run."""
    *batch, _, _ = draft.output.shape

    def matrices(tensor: Tensor) -> Tensor:
        return tensor.broadcast((*batch, *tensor.shape[-2:])).merge(range(len(batch)), [-2], [-1])

    left, right = map(matrices, draft.inputs)
    epilogue = epilogue_of(draft).view(matrices)
    draft.flops = 2 * draft.output.size * left.shape[2]
    _multiply(draft, Product.of_matrices(left, right.permute(0, 2, 1), epilogue, draft.node.options.dtype))


def _multiply(draft: Draft, product: Product) -> None:
    multiply(draft, product, draft.choose(core_choices(draft, product, "gemm")))
