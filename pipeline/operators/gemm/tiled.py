"""The portable GPU core. A choice's `tile` is a work-group's rows and columns, a work-item's, and a slice's depth."""

from itertools import product as combinations

from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import divide_up
from pipeline.operators.tiling import vector_width

_SKEW = 4  # floats added to a line in local memory, so that a column spreads over its banks


def _stage(tall: int, wide: int, step: int) -> int:
    return step * (tall + _SKEW + wide)


def choices(draft: Draft, product: Product, method: str) -> list[Choice]:
    target, threads = draft.target, draft.target.group
    width = min(4, vector_width(target, product.run))
    room = target.local_bytes // (2 if draft.strip else 1)
    tiles = [
        (threads // across * rows, across * columns, rows, columns, step)
        for (rows, columns), across, step in combinations(
            ((8, 8), (8, 4), (4, 4), (2, 4), (2, 2), (1, 1)), (4, 8, 16, 32), (8, 16, 32)
        )
        if across <= threads and draft.slab % (across * columns) == 0 and (step < 32 or rows * columns < 16)
    ]

    def cycles(tile: tuple[int, ...]) -> float:
        tall, wide, rows, columns, step = tile
        count = (
            divide_up(product.rows // draft.calls, tall)
            * product.groups
            * divide_up(draft.slab or product.columns, wide)
        )
        slices = product.padded_depth(width, step) // step
        fetches = divide_up(tall * step, width * threads) * 25 + divide_up(wide * step, 4 * threads) * 8
        work = 2 * (step * max(rows * columns + 4, 3 * (rows + columns)) + fetches + 30)
        waves = count if draft.strip else divide_up(count, target.units)
        return (slices + 1) * max(waves * work, work + 300) + waves * rows * columns * 20

    fitting = [tile for tile in tiles if 8 * _stage(tile[0], tile[1], tile[4]) <= room]
    return [Choice(method, "tiled", tile, threads) for tile in sorted(fitting, key=cycles)[:6]]


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    target, (tall, wide, rows, columns, step) = draft.target, choice.tile
    width = min(4, vector_width(target, product.run))
    panels, depth = divide_up(product.columns, wide), product.padded_depth(width, step)
    weights = product.pack(draft, (panels, wide), (depth,), (0, 1, 3, 2), "f32", width)
    writer = BodyWriter(target)
    values = product.loader(writer, width) | {
        "weights": writer.bind("weights", weights),
        "epilogue": product.epilogue.bind(writer, 2, min(columns, 4)),
        "tall": tall,
        "wide": wide,
        "rows": rows,
        "columns": columns,
        "bundle": min(rows, 4),
        "step": step,
        "slices": depth // step,
        "panels": panels,
        "pitch": tall + _SKEW,
        "stage": _stage(tall, wide, step),
    }
    extent, local_bytes = (product.rows, product.groups * panels), 8 * _stage(tall, wide, step)
    return writer.write("gemm/tiled.cl", extent, (tall, 1), values, local_bytes=local_bytes, channels=wide)
