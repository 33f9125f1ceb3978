"""What NVIDIA's cores share: see `kernels/gemm/fragments.cl` and `results.cl`."""

import math
from typing import Any

from pipeline.operators.body import BodyWriter
from pipeline.operators.gemm.product import Product
from pipeline.operators.tensor import ITEM_BYTES


def lane_values(product: Product) -> int:
    """How many values fill a lane's 16 bytes."""
    return 16 // ITEM_BYTES[product.dtype]


def bundle_of(product: Product, slices: int) -> int:
    return math.gcd(slices, 8 // ITEM_BYTES[product.epilogue.output.dtype])


def result_values(writer: BodyWriter, product: Product, blocks: int, slices: int, wide: int) -> dict[str, Any]:
    bundle = bundle_of(product, slices)
    return {
        "product": product,
        "epilogue": product.epilogue.bind(writer, 2, 2 * bundle),
        "blocks": blocks,
        "slices": slices,
        "bundle": bundle,
        "ragged": product.columns % wide > 0,
    }


def fragment_values(writer: BodyWriter, product: Product, blocks: int, slices: int, wide: int) -> dict[str, Any]:
    return {
        **product.loader(writer, lane_values(product)),
        **result_values(writer, product, blocks, slices, wide),
        "type": "tf32" if product.dtype == "f32" else product.dtype,
        "converts": not product.is_stored_as(product.dtype),
    }
