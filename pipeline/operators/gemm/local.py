"""Tensor cores fed from a chain's local memory: see `kernels/gemm/local.cl`.

A choice's `tile` is a warp's blocks of 16 rows and slices of 8 columns, then the warps down and across.
"""

from collections.abc import Iterator
from itertools import product as combinations

from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm.fragments import bundle_of, fragment_values
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import divide_up

KEPT = 8


def _parts(product: Product) -> int:
    return product.padded_depth(8, 16) // 16


def _is_held(draft: Draft, product: Product, blocks: int, slices: int) -> bool:
    return (2 * _parts(product) + 4 * blocks + 2) * slices + 4 * blocks + 24 <= draft.registers


def cycles(draft: Draft, product: Product, choice: Choice) -> float:
    """One work-group makes all the tiles. Its warps share the tensor cores and the local memory, and each is slow."""
    blocks, slices, down, across = choice.tile
    parts, held = _parts(product), _is_held(draft, product, blocks, slices)
    tiles = divide_up(product.rows // draft.calls, 16 * blocks)
    panels = product.groups * divide_up(draft.slab or product.columns, 8 * slices * across)
    stores = 2 * blocks * slices / bundle_of(product, slices)
    reading = parts * (4 * blocks + (0 if held else 2.5 * slices)) + 4 * stores
    instructions = parts * blocks * (slices + 2) + 10 * blocks * slices + 8 * stores + 20
    shared = tiles * across * max(1.6 * parts * blocks * slices, reading, instructions / 4)
    waits = 0 if held else divide_up(parts, 8) * 400
    alone = divide_up(tiles, down) * (max(2 * instructions, 7 * parts * blocks * slices) + 60 + waits) + 450
    return panels * (shared + alone) / 2


def candidates(draft: Draft, product: Product, method: str) -> Iterator[Choice]:
    if product.x.storage.role != "scratch" or any(product.window.pad) or product.gate or not product.has_whole_pieces():
        return
    for blocks, slices, across in combinations((1, 2, 4), (1, 2, 3, 4, 6, 8), (1, 2, 3, 4, 8)):
        if 4 * (blocks * slices + blocks + slices) + 30 <= draft.registers and draft.slab % (8 * slices * across) == 0:
            yield Choice(method, "local", (blocks, slices, 8 // across, across), 256)


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    blocks, slices, down, across = choice.tile
    bundle, wide, parts = bundle_of(product, slices), 8 * slices * across, _parts(product)
    panels = divide_up(product.columns, wide)
    # Columns: warp, bundle, lane, slice, pair. Depth: step, piece of 16 bytes, word, value.
    columns, depth = (panels * across, slices // bundle, 4, bundle, 2), (divide_up(parts, 2), 4, 4, 2)
    writer = BodyWriter(draft.target)
    writer.bind("weights", product.pack(draft, columns, depth, (0, 1, 6, 2, 4, 3, 5, 8, 7, 9), product.dtype, 8))
    values = fragment_values(writer, product, blocks, slices, wide) | {
        "down": down,
        "across": across,
        "parts": parts,
        "ends_early": product.padded_depth(8, 8) % 16 > 0,
        "held": _is_held(draft, product, blocks, slices),
        "panels": panels,
    }
    extent = (product.rows, product.groups * panels)
    return writer.write("gemm/local.cl", extent, (16 * blocks * down, 1), values, channels=wide)
