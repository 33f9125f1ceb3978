"""Warp-group products that fetch each pixel once, not once for each cell of the window: see `kernels/gemm/patch.cl`.

A choice's `tile` is a tile's rows and columns, the slots for its weights, and the tiles that a work-group makes.
"""

from collections.abc import Iterator
from itertools import product as combinations

from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm import timing, warp_groups
from pipeline.operators.gemm.fragments import fragment_values
from pipeline.operators.gemm.product import Product
from pipeline.operators.gemm.warp_groups import Ring
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import divide_up

KEPT = 12


def _pieces(product: Product) -> int:
    """Of 16 bytes, in a chunk of the channels; 0 if no size divides them."""
    return next(
        (count for count in (8, 6, 4) if product.run % (8 * count) == product.shortcut_depth % (8 * count) == 0), 0
    )


def _pixels(product: Product, tall: int) -> int:
    return tall + (product.window.span(0) - 1) * product.size[1] + product.window.span(1) - 1


def _chunks(product: Product) -> int:
    return (product.run + product.shortcut_depth) // (8 * _pieces(product))


def _ring(product: Product, wide: int, slots: int, rounds: int = 1) -> Ring:
    pieces = _pieces(product)
    return Ring(rounds * (product.depth + product.shortcut_depth) // (8 * pieces), wide * 16 * pieces, slots)


def _local_bytes(product: Product, choice: Choice) -> int:
    tall, wide, slots, rounds = choice.tile
    patches = min(2, rounds * _chunks(product)) * _pixels(product, tall) * 16 * (_pieces(product) + 1)
    return _ring(product, wide, slots, rounds).bytes + 128 + patches


def _groups_per_unit(draft: Draft, product: Product, choice: Choice) -> int:
    tall, wide, *_ = choice.tile
    blocks = tall // (choice.group // 2)
    sums = blocks * wide // 2
    registers = sums + max(34, warp_groups.operand_registers(product, sums)) + 28
    return warp_groups.groups_per_unit(draft.target, choice.group, registers, _local_bytes(product, choice))


def cycles(draft: Draft, product: Product, choice: Choice) -> float:
    tall, wide, slots, rounds = choice.tile
    tiles = divide_up(product.rows, tall * rounds) * product.groups * divide_up(product.columns, wide)
    ring, pieces = _ring(product, wide, slots, rounds), _pieces(product)
    work = timing.Work(
        products=ring.steps * tall * max(wide, 64 + wide / 2) * pieces / 256,  # narrow ones wait for local memory
        bytes=ring.steps * ring.slot_bytes + rounds * _chunks(product) * _pixels(product, tall) * 16 * pieces,
        results=rounds * tall * wide,
        waits=(ring.steps - 1) / (slots - 1),
        threads=choice.group,
    )
    return timing.cycles(product, draft.target, timing.PATCH, work, tiles, _groups_per_unit(draft, product, choice))


def candidates(draft: Draft, product: Product, method: str) -> Iterator[Choice]:
    keeps_size = product.window.stride == (1, 1) and product.size == product.x.shape[3:]
    if not (keeps_size and 1 < product.window.taps <= 25 and product.has_whole_pieces() and _pieces(product)):
        return
    for threads, blocks, wide in combinations(warp_groups.GROUP_SIZES, (1, 2), warp_groups.widths(product)):
        tall = threads // 2 * blocks
        tiles = divide_up(product.rows, tall) * product.groups * divide_up(product.columns, wide)
        for rounds in sorted({1, *(min(8, divide_up(tiles, crowd * draft.target.units)) for crowd in (1, 2))}):
            options = [Choice(method, "patch", (tall, wide, slots, rounds), threads) for slots in (6, 5, 4, 3)]
            yield from warp_groups.most_slots(options, lambda choice: _groups_per_unit(draft, product, choice))


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    tall, wide, slots, rounds = choice.tile
    writer, panels = BodyWriter(draft.target), divide_up(product.columns, wide)
    writer.bind("weights", warp_groups.pack_for_ring(draft, product, wide, _pieces(product), False))
    values = fragment_values(writer, product, tall // (choice.group // 2), wide // 8, wide) | {
        "matrix": writer.bind("source", product.matrix, 2, 8),
        "pieces": _pieces(product),
        "pixels": _pixels(product, tall),
        "ring": _ring(product, wide, slots, rounds),
        "tall": tall,
        "rounds": rounds,
        "panels": panels,
    }
    return writer.write(
        "gemm/patch.cl",
        (product.rows, product.groups * panels),
        (tall * rounds, 1),
        values,
        choice.group,
        local_bytes=_local_bytes(product, choice),
        groups_per_unit=_groups_per_unit(draft, product, choice),
    )
