"""Hopper's warp-group products.

A choice's `tile` is a work-group's rows and columns, its stages, and whether the rows are staged in local memory too.
"""

from collections.abc import Iterator
from itertools import product as combinations

from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm import timing, warp_groups
from pipeline.operators.gemm.fragments import fragment_values, lane_values
from pipeline.operators.gemm.product import Product
from pipeline.operators.gemm.warp_groups import Ring
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import divide_up

KEPT = 16


def _halves(product: Product, staged: int) -> int:
    width = lane_values(product)
    halves = product.padded_depth(width, 4 * width) // (4 * width)
    return 1 if not staged and halves % 2 and halves < 8 else 2


def _ring(product: Product, wide: int, stages: int, staged: int) -> Ring:
    halves, width = _halves(product, staged), lane_values(product)
    steps = product.padded_depth(width, 4 * width * halves) // (4 * width * halves)
    return Ring(steps, wide * 64 * halves * (2 if product.dtype == "f32" else 1), stages)


def _local_bytes(product: Product, choice: Choice) -> int:
    tall, wide, stages, staged = choice.tile
    ring = _ring(product, wide, stages, staged)
    return ring.bytes + ring.slots * tall * 128 * staged


def _groups_per_unit(draft: Draft, product: Product, choice: Choice) -> int:
    tall, wide, _, staged = choice.tile
    blocks, copies = tall // (choice.group // 2), 2 if product.dtype == "f32" else 1
    operands = (28 if product.gate else 12) * blocks if staged else 8 * blocks * _halves(product, staged) * (1 + copies)
    sums = blocks * wide // 2
    registers = sums * copies + max(operands, warp_groups.operand_registers(product, sums)) + 30
    return warp_groups.groups_per_unit(draft.target, choice.group, registers, _local_bytes(product, choice))


def cycles(draft: Draft, product: Product, choice: Choice) -> float:
    tall, wide, stages, staged = choice.tile
    tiles = divide_up(product.rows, tall) * product.groups * divide_up(product.columns, wide)
    ring, halves = _ring(product, wide, stages, staged), _halves(product, staged)
    rows = tall * 64 * halves * (2 if product.by_lines or product.gate else 1)
    work = timing.Work(
        products=ring.steps * tall * max(wide, 48) * halves / 64 * (3 if product.dtype == "f32" else 1),
        bytes=ring.steps * (ring.slot_bytes + rows * (1.1 if product.window.taps > 1 else 1)),
        results=tall * wide,
        waits=(ring.steps - 1) / (max(1, stages - 2) ** 0.7 if staged else 1),
        threads=choice.group,
    )
    rates = timing.STAGED if staged else timing.THROUGH_REGISTERS
    return timing.cycles(product, draft.target, rates, work, tiles, _groups_per_unit(draft, product, choice))


def candidates(draft: Draft, product: Product, method: str) -> Iterator[Choice]:
    ways = range(1 + product.has_whole_pieces())
    for threads, blocks, wide, staged in combinations(
        warp_groups.GROUP_SIZES, (1, 2), warp_groups.widths(product), ways
    ):
        for stages in sorted({_ring(product, wide, most, staged).slots for most in ((3, 4, 6) if staged else (3,))}):
            choice = Choice(method, "wgmma", (threads // 2 * blocks, wide, stages, staged), threads)
            if _groups_per_unit(draft, product, choice):
                yield choice


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    tall, wide, stages, staged = choice.tile
    halves, panels = _halves(product, staged), divide_up(product.columns, wide)
    writer = BodyWriter(draft.target)
    writer.bind("weights", warp_groups.pack_for_ring(draft, product, wide, 4 * halves, not staged))
    values = fragment_values(writer, product, tall // (choice.group // 2), wide // 8, wide) | {
        "halves": halves,
        "ring": _ring(product, wide, stages, staged),
        "staged": staged,
        "panels": panels,
    }
    return writer.write(
        "gemm/wgmma.cl",
        (product.rows, product.groups * panels),
        (tall, 1),
        values,
        choice.group,
        local_bytes=_local_bytes(product, choice),
        groups_per_unit=_groups_per_unit(draft, product, choice),
    )
