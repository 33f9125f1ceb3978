"""The CPU's core. A choice's `tile` is the rows and vectors of sums in registers, then a region's rows and panels."""

import numpy as np

from pipeline.operators.body import Body, BodyWriter, Pair
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, Tensor, divide_up, round_up
from pipeline.operators.tiling import vector_width

_CACHE_BYTES = 384 * 1024  # what may be expected to stay in a core's second-level cache
_LINE = 64


def choices(draft: Draft, product: Product, method: str) -> list[Choice]:
    lanes, best = vector_width(draft.target, product.columns), tiles(draft, product)[:4]
    return [
        Choice(method, "vector", (*tile, *region))
        for tile in best
        for region in regions(draft.target, product, tile[0], tile[1] * lanes)[
            : 1 if draft.strip or tile != best[0] else 4
        ]
    ]


def tiles(draft: Draft, product: Product) -> list[Pair]:
    """The rows and vectors that fit in the registers, best first."""
    target = draft.target
    lanes = vector_width(target, product.columns)
    count = divide_up(product.columns, lanes)
    rows_at_once = divide_up(product.rows, draft.calls)
    step = word_values(target, product)

    def cycles(tile: Pair) -> float:
        """Two multiplications and two loads each cycle, and eight sums to hide their latency."""
        rows, vectors = tile
        each = max(rows * vectors, 8, 1.3 * (rows + vectors)) / 2 + 0.15 * (rows + vectors)
        spills = product.depth * vectors * lanes * 4 / step > 1.5 * _CACHE_BYTES
        tiles = divide_up(rows_at_once, rows) * divide_up(count, vectors)
        return tiles * ((product.depth / step * each) * (1.1 if spills else 1) + 4 * rows * product.runs + 20)

    fitting = max(1, target.local_bytes // 2 // (4 * product.depth + 128)) if gathers_rows(target, product) else 8
    fits = [
        (rows, vectors)
        for vectors in range(1, min(count, 6) + 1)
        for rows in range(1, min(rows_at_once, fitting, 8) + 1)
        if (rows + 1) * vectors + 1 <= target.registers and draft.slab % (vectors * lanes) == 0
    ]
    return sorted(fits, key=cycles)


def regions(target: Target, product: Product, rows: int, panel: int) -> list[Pair]:
    """Ways to share the work out, best first: evenly, and bringing little into each core's cache."""
    panels = product.groups * divide_up(product.columns, panel)
    row_bytes = 4 * product.depth / (1 if gathers_rows(target, product) else product.window.kernel[0] ** 1.5)
    tallest = max(1, int(_CACHE_BYTES / row_bytes / rows))
    tiles = divide_up(product.rows, rows)
    least = divide_up(tiles, tallest)
    cuts = {
        *range(least, least + target.units + 1),
        *(n * target.units for n in (1, 2, 4, 8) if n * target.units > least),
    }

    def cycles(region: Pair) -> float:
        height, width = region
        count = divide_up(product.rows, height) * divide_up(panels, width)
        work = height * width * panel * (product.depth + 16) / 32
        groups = divide_up(width * product.groups, panels)
        fetched = (height * groups * row_bytes + width * panel * product.depth * 4) / 48
        return (divide_up(count, target.units) + 0.15) * (work + fetched + 400)

    widths = {divide_up(panels, n) for n in (1, *(n * target.units for n in (1, 2, 4, 8)))}
    return sorted(
        {(divide_up(tiles, cut) * rows, width) for cut in cuts for width in widths}, key=lambda r: (cycles(r), r)
    )


def _can_slide(product: Product) -> bool:
    is_plain = product.is_stored_as("f32") and product.x.has_neighbours(4) and len(product.x.axes[3]) <= 1
    return product.by_lines and is_plain and not product.is_long


def _uses_pairs(target: Target, product: Product) -> bool:
    """Not where gathering and narrowing a first layer's lines would take longer than multiplying them as they are."""
    is_light = _can_slide(product) and product.run * product.columns < 256
    return target.multiplies(product.dtype) and product.columns > 2 and not is_light


def word_values(target: Target, product: Product) -> int:
    """The values of a row that one instruction takes: a float, or a pair of bf16."""
    return 2 if _uses_pairs(target, product) else 1


def gathers_rows(target: Target, product: Product) -> bool:
    if _uses_pairs(target, product):
        return not product.has_plain_runs("bf16") or product.run % 2 == 1
    return not product.has_plain_runs("f32")


def _streamed_bytes(product: Product, gathers: bool) -> int:
    """From one row to the next, where that is a walk through memory that can be fetched ahead. Otherwise 0."""
    x = product.x
    if x.storage.role == "scratch" or not x.has_neighbours(2):
        return 0
    if product.is_matrix:
        return product.matrix.stride(1) * ITEM_BYTES[x.dtype]
    is_dense = not gathers and product.groups == 1 and product.window.kernel[1] >= product.window.stride[1]
    return is_dense * x.stride(4) * product.window.stride[1] * ITEM_BYTES[x.dtype]


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    target, (rows, vectors, height, width) = draft.target, choice.tile
    pairs, gathers = _uses_pairs(target, product), gathers_rows(target, product)
    step, (dtype, item) = word_values(target, product), ("bf16", 2) if pairs else ("f32", 4)
    lanes = vector_width(target, product.columns)
    panels, depth = divide_up(product.columns, vectors * lanes), round_up(product.depth, step)
    weights = product.pack(draft, (panels, vectors * lanes), (depth // step, step), (0, 1, 3, 2, 4), dtype)

    writer = BodyWriter(target)
    values = product.loader(writer, vector_width(target, product.run))
    pitch = round_up(depth + values["width"], 16)
    padded = not gathers and not product.is_matrix
    block, local_bytes = product.rows if draft.strip else height, product.run * item * padded
    if gathers and panels > 1:
        room = min(_CACHE_BYTES, target.local_bytes // 4) // (pitch * item * rows)
        block = min(max(room, 1) * rows, block)
    if gathers:
        local_bytes = (block if panels > 1 else rows) * pitch * item
    if padded:
        writer.bind("zeros", Tensor.zeros(product.run, dtype))
    # Bytes of the next panel to ask for at each step, so that it is all there when this one is done.
    needed = vectors * lanes * 4 / divide_up(min(block, height), rows)
    prefetches = 0 if weights.bytes < _CACHE_BYTES else int(np.ceil(needed / _LINE))
    values |= {
        "slides": _can_slide(product) and not pairs,
        "row_bytes": _streamed_bytes(product, gathers),
        "weights": writer.bind("weights", weights),
        "epilogue": product.epilogue.bind(writer, 2, lanes),
        "rows": rows,
        "vectors": vectors,
        "panels": panels,
        "depth": depth,
        "pairs": pairs,
        "gathers": gathers,
        "padded": padded,
        "block": block,
        "pitch": pitch,
        "prefetches": prefetches,
        "prefetch_bytes": int(np.ceil(needed / max(prefetches, 1))),
        "unrolled": product.depth < 128 and product.columns % lanes == 0 and product.epilogue.output.stride(2) == 1,
    }
    extent = (product.rows, product.groups * panels)
    return writer.write(
        "gemm/vector.cl", extent, (height, width), values, local_bytes=local_bytes, channels=vectors * lanes
    )
