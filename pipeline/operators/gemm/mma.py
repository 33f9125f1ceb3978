"""Tensor cores fed straight from memory.

A choice's `tile` is a warp's blocks of 16 rows and slices of 8 columns, then the warps down, across and deep.
"""

from itertools import product as combinations

from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm.fragments import bundle_of, fragment_values, lane_values
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import divide_up

_WARPS = [
    (down, across, 8 // (down * across)) for down in (1, 2, 4, 8) for across in (1, 2, 4, 8) if down * across <= 8
]


def _steps(product: Product) -> int:
    width = lane_values(product)
    return product.padded_depth(width, 4 * width) // (4 * width)


def _is_crowded(draft: Draft, tiles: int) -> bool:
    """With many tiles to a unit, other work-groups hide a wait for memory better than more registers do."""
    return "resident" not in draft.target.features and (bool(draft.strip) or tiles > 1.5 * draft.target.units)


def _batch(product: Product, tile: tuple[int, ...], crowded: bool) -> int:
    """How many steps are loaded at once."""
    blocks, slices, _, _, deep = tile
    registers = (96 if crowded else 176) - 4 * blocks * slices
    most, mine = max(1, registers // (8 * blocks + 4 * slices)), divide_up(_steps(product), deep)
    return divide_up(mine, divide_up(mine, min(most, 4 if product.by_lines else 9)))


def _tiles(draft: Draft, product: Product, tile: tuple[int, ...]) -> int:
    blocks, slices, down, across, _ = tile
    panels = product.groups * divide_up(draft.slab or product.columns, 8 * slices * across)
    return divide_up(product.rows // draft.calls, 16 * blocks * down) * panels


def cycles(draft: Draft, product: Product, tile: tuple[int, ...]) -> float:
    blocks, slices, down, across, deep = tile
    tiles, steps = _tiles(draft, product, tile), _steps(product)
    crowded = _is_crowded(draft, tiles)
    waits = divide_up(steps, deep * _batch(product, tile, crowded)) + 1
    gathers = 6 if product.by_lines else 1
    from_cache = steps * down * across * (16 * blocks * gathers + 4 * slices)
    from_memory = steps * (16 * blocks * down + 8 * slices * across) * 64 / 40
    multiplying = steps * down * across * blocks * slices * (14 if product.dtype == "f32" else 3.2)
    finishing = down * across * blocks * slices * (12 + 40 / bundle_of(product, slices)) + 20 * blocks * slices * (
        deep - 1
    )
    busy = max(from_cache, from_memory, multiplying) + finishing + 100
    waves = tiles if draft.strip else divide_up(tiles, draft.target.units)
    return waves * (busy + waits * (200 if crowded else 450))


def choices(draft: Draft, product: Product, method: str) -> list[Choice]:
    tiles = [
        (blocks, slices, *warps)
        for blocks, slices, warps in combinations((1, 2, 4), (1, 2, 3, 4, 6, 8), _WARPS)
        if blocks * slices <= (16 if warps[2] == 1 else 8)
        and warps[2] <= _steps(product)
        and draft.slab % (8 * slices * warps[1]) == 0
    ]
    tiles.sort(key=lambda tile: cycles(draft, product, tile))
    return [Choice(method, "mma", tile, 256) for tile in tiles[:8]]


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    blocks, slices, down, across, deep = choice.tile
    width, bundle, steps = lane_values(product), bundle_of(product, slices), _steps(product)
    panels = divide_up(product.columns, 8 * slices * across)
    # Columns: warp, bundle, lane, slice, pair. A step's slices follow each other, each in the order of the lanes.
    columns, order = (panels * across, slices // bundle, 4, bundle, 2), (0, 1, 6, 2, 4, 3, 5, 7)
    weights = product.pack(draft, columns, (steps, 4 * width), order, product.dtype, width)
    crowded = _is_crowded(draft, _tiles(draft, product, choice.tile))
    awaits = "resident" in draft.target.features and not draft.strip and weights.storage.role == "constant"
    writer = BodyWriter(draft.target)
    writer.bind("weights", weights)
    values = fragment_values(writer, product, blocks, slices, 8 * slices * across) | {
        "down": down,
        "across": across,
        "deep": deep,
        "steps": steps,
        "batch": _batch(product, choice.tile, crowded),
        "panels": panels,
        "awaits": awaits,
        "early": not crowded and blocks * slices * len(list(product.epilogue.tensors())) <= 24,
    }
    return writer.write(
        "gemm/mma.cl",
        (product.rows, product.groups * panels),
        (16 * blocks * down, 1),
        values,
        local_bytes=256 * 16 * blocks * slices * (deep > 1),
        channels=8 * slices * across,
        awaits=awaits,
        groups_per_unit=2 if crowded else 1,
    )
