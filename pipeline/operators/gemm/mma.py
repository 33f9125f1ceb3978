"""Tensor cores fed straight from memory.

A choice's `tile` is a warp's blocks of 16 rows and slices of 8 columns, then the warps down, across and deep.
"""

from itertools import product as combinations

from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm import timing
from pipeline.operators.gemm.fragments import bundle_of, fragment_values, lane_values
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import divide_up

KEPT = 10  # of the candidates
_WARPS = [
    (down, across, 8 // (down * across)) for down in (1, 2, 4, 8) for across in (1, 2, 4, 8) if down * across <= 8
]


def _steps(product: Product) -> int:
    width = lane_values(product)
    return product.padded_depth(width, 4 * width) // (4 * width)


def _is_crowded(draft: Draft, tiles: int) -> bool:
    """With many tiles to a unit, other work-groups hide a wait for memory better than more registers do."""
    return "resident" not in draft.target.features and (bool(draft.strip) or tiles > 1.5 * draft.target.units)


def _batch(product: Product, tile: tuple[int, ...], crowded: bool, longest: int = 9) -> int:
    """How many steps are loaded at once."""
    blocks, slices, _, _, deep = tile
    registers = (96 if crowded else 144) - 4 * blocks * slices
    most, mine = max(1, registers // (8 * blocks + 4 * slices)), divide_up(_steps(product), deep)
    return divide_up(mine, divide_up(mine, min(most, 4 if product.by_lines else longest)))


def _local_bytes(blocks: int, slices: int, deep: int) -> int:
    return 256 * 16 * blocks * slices * (deep > 1)


def _tiles(draft: Draft, product: Product, tile: tuple[int, ...]) -> int:
    blocks, slices, down, across, _ = tile
    panels = product.groups * divide_up(draft.slab or product.columns, 8 * slices * across)
    return divide_up(product.rows // draft.calls, 16 * blocks * down) * panels


def cycles(draft: Draft, product: Product, choice: Choice) -> float:
    blocks, slices, down, across, deep = choice.tile
    tiles, steps = _tiles(draft, product, choice.tile), _steps(product)
    crowded = _is_crowded(draft, tiles)
    # What several warps read comes in once, and then more quickly from the first-level cache.
    rows = 16 * blocks * down * (2 if product.by_lines or product.gate else 1)
    fetched = rows * (1 + (across - 1) / 2) + 8 * slices * across * (1 + (down - 1) / 4)
    work = timing.Work(
        products=steps * down * across * blocks * slices * (14 if product.dtype == "f32" else 3.2),
        bytes=steps * 64 * fetched,
        results=128 * blocks * slices * down * across * (4 // bundle_of(product, slices) + 2 * deep) // 3,
        waits=divide_up(steps, deep * _batch(product, choice.tile, crowded)) - 1,
        threads=256,
    )
    if draft.strip:  # one work-group makes all the tiles, one after another
        return tiles * (work.products + work.bytes / 60 + work.results / 20 + (work.waits + 1) * 450 + 100)
    rates = timing.RESIDENT_MMA if "resident" in draft.target.features else timing.MMA
    merging = 20 * blocks * slices * (deep - 1)
    return timing.cycles(product, draft.target, rates, work, tiles, 2 if crowded else 1) + merging


def candidates(draft: Draft, product: Product, method: str) -> list[Choice]:
    most = 8 if draft.strip and product.dtype == "f32" else 16
    tiles = [
        (blocks, slices, *warps)
        for blocks, slices, warps in combinations((1, 2, 4), (1, 2, 3, 4, 6, 8), _WARPS)
        if blocks * slices <= min(16 if warps[2] == 1 else 8, most)
        and _local_bytes(blocks, slices, warps[2]) <= draft.target.local_bytes // 2
        and warps[2] <= _steps(product)
        and draft.slab % (8 * slices * warps[1]) == 0
    ]
    return [Choice(method, "mma", tile, 256) for tile in tiles]


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    blocks, slices, down, across, deep = choice.tile
    width, bundle, steps = lane_values(product), bundle_of(product, slices), _steps(product)
    panels = divide_up(product.columns, 8 * slices * across)
    # Columns: warp, bundle, lane, slice, pair. A step's slices follow each other, each in the order of the lanes.
    columns, order = (panels * across, slices // bundle, 4, bundle, 2), (0, 1, 6, 2, 4, 3, 5, 7)
    weights = product.pack(draft, columns, (steps, 4 * width), order, product.dtype, width)
    crowded = _is_crowded(draft, _tiles(draft, product, choice.tile))
    # Split products are long to compile, and the resident kernel holds those of a whole network.
    longest = max(1, 8 // (blocks * slices)) if product.dtype == "f32" and draft.target.has_resident_groups else 9
    awaits = (
        draft.target.has_resident_groups and weights.storage.role == "constant" and product.x.storage.role != "scratch"
    )
    writer = BodyWriter(draft.target)
    writer.bind("weights", weights)
    values = fragment_values(writer, product, blocks, slices, 8 * slices * across) | {
        "down": down,
        "across": across,
        "deep": deep,
        "steps": steps,
        "batch": _batch(product, choice.tile, crowded, longest),
        "panels": panels,
        "crowded": crowded,
        "awaits": awaits,
        "chained": bool(draft.strip),
    }
    return writer.write(
        "gemm/mma.cl",
        (product.rows, product.groups * panels),
        (16 * blocks * down, 1),
        values,
        local_bytes=_local_bytes(blocks, slices, deep),
        awaits=awaits,
        channels=8 * slices * across,
        groups_per_unit=2 if crowded else 1,
    )
