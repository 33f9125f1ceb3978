"""Hopper's warp-group products.

A choice's `tile` is a work-group's rows and columns, its stages, and whether the rows are staged in local memory too.
"""

from itertools import product as combinations

from pipeline.operators.accessor import Vectors
from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm import timing
from pipeline.operators.gemm.fragments import bundle_of, fragment_values, lane_values
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import divide_up


def _can_stage(product: Product) -> bool:
    vectors = Vectors.of(product.x, 2, 8)
    whole = vectors.aligned and vectors.contiguous and not vectors.tail
    return whole and product.dtype != "f32" and product.has_plain_runs(product.dtype)


def _halves(product: Product, staged: int) -> int:
    width = lane_values(product)
    halves = product.padded_depth(width, 4 * width) // (4 * width)
    return 1 if not staged and halves % 2 and halves < 8 else 2


def _steps(product: Product, staged: int) -> int:
    depth = 4 * lane_values(product) * _halves(product, staged)
    return product.padded_depth(lane_values(product), depth) // depth


def _stage_bytes(product: Product, tall: int, wide: int, staged: int) -> int:
    return tall * 128 * staged + wide * 64 * _halves(product, staged) * (2 if product.dtype == "f32" else 1)


def _registers(product: Product, tall: int, wide: int, staged: int, threads: int) -> int:
    blocks, copies = tall // (threads // 2), 2 if product.dtype == "f32" else 1
    operands = 12 * blocks if staged else 8 * blocks * _halves(product, staged) * (1 + copies)
    residuals = sum(tensor.stride(1) != 0 for tensor in product.epilogue.tensors()) - 1
    return blocks * wide // 2 * copies + max(operands, blocks * wide // 8 * residuals) + 30


def _groups_per_unit(draft: Draft, product: Product, choice: Choice) -> int:
    tall, wide, stages, staged = choice.tile
    by_registers = 65536 // (choice.group * _registers(product, tall, wide, staged, choice.group))
    used = min(stages, _steps(product, staged)) * _stage_bytes(product, tall, wide, staged)
    return min(by_registers, (draft.target.local_bytes + 2048) // (used + 3072), 768 // choice.group)


def cycles(draft: Draft, product: Product, choice: Choice) -> float:
    tall, wide, stages, staged = choice.tile
    tiles = divide_up(product.rows, tall) * product.groups * divide_up(product.columns, wide)
    steps, halves = _steps(product, staged), _halves(product, staged)
    rows = tall * 64 * halves * (2 if product.by_lines or product.gate else 1)
    work = timing.Work(
        products=steps * tall * max(wide, 48) * halves / 64 * (3 if product.dtype == "f32" else 1),
        bytes=steps * (_stage_bytes(product, tall, wide, 0) + rows),
        results=tall * wide,
        waits=(steps - 1) / (max(1, stages - 2) ** 0.7 if staged else 1),
        threads=choice.group,
    )
    rates = timing.STAGED if staged else timing.THROUGH_REGISTERS
    return timing.cycles(product, draft.target, rates, work, tiles, _groups_per_unit(draft, product, choice))


def choices(draft: Draft, product: Product, method: str) -> list[Choice]:
    found = []
    widths = [wide for wide in (16, 32, 64, 96, 128, 160, 192, 256) if wide < product.columns + 32]
    for threads, blocks, wide, staged in combinations((256, 128, 384), (1, 2), widths, range(1 + _can_stage(product))):
        tall, steps = threads // 2 * blocks, _steps(product, staged)
        if _registers(product, tall, wide, staged, threads) > min(240, 65536 // threads - 8):
            continue
        for stages in {max(2, min(steps, count)) for count in ((3, 4, 6) if staged else (3,))}:
            choice = Choice(method, "wgmma", (tall, wide, stages, staged), threads)
            if _groups_per_unit(draft, product, choice):
                found.append(choice)
    found.sort(key=lambda choice: (cycles(draft, product, choice), choice.tile))
    return found[:20]


def configure(draft: Draft, product: Product, choice: Choice) -> Body:
    tall, wide, stages, staged = choice.tile
    width, halves, steps = lane_values(product), _halves(product, staged), _steps(product, staged)
    slices, panels = wide // 8, divide_up(product.columns, wide)
    bundle = bundle_of(product, slices)
    # Columns: panel, bundle, lane, slice, pair. Depth: step, half, piece of 16 bytes, word, value.
    columns, depth = (panels, slices // bundle, 4, bundle, 2), (steps, halves, 4, 4, width // 4)
    # Rows that come through registers have a whole piece in one lane, so pieces and words change places.
    piece, word = (8, 9) if staged else (9, 8)
    parts = ("tf32_leading", "tf32_remainder") if product.dtype == "f32" else ("",)
    order = (0, 1, 6, 11, 2, 4, 7, piece, 3, 5, word, 10)
    weights = product.pack(draft, columns, depth, order, product.dtype, width, parts)
    writer = BodyWriter(draft.target)
    writer.bind("weights", weights)
    values = fragment_values(writer, product, tall // (choice.group // 2), slices, wide) | {
        "halves": halves,
        "steps": steps,
        "stages": stages,
        "staged": staged,
        "planes": len(parts),
        "panels": panels,
    }
    return writer.write(
        "gemm/wgmma.cl",
        (product.rows, product.groups * panels),
        (tall, 1),
        values,
        choice.group,
        local_bytes=min(stages, steps) * (_stage_bytes(product, tall, wide, staged) + 8),
        groups_per_unit=_groups_per_unit(draft, product, choice),
    )
