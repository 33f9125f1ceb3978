"""Which core multiplies on which device."""

from dataclasses import replace

from pipeline.operators.gemm import tiled, vector
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft

_CORES = {"vector": vector, "tiled": tiled}


def core_choices(draft: Draft, product: Product, method: str) -> list[Choice]:
    if draft.target.is_cpu:
        return vector.choices(draft, product, method)
    return tiled.choices(draft, product, method)


def multiply(draft: Draft, product: Product, choice: Choice) -> None:
    body = _CORES[choice.core].configure(draft, product, choice)
    draft.launches.append(replace(body, in_place=product.epilogue.in_place(others=(product.x, product.weights))))
