"""Two products in one kernel, with the wide tensor between them in registers: see `kernels/gemm/pair.cl`.

A choice's `tile` is the columns in a chunk of that tensor, and the slots for the weights.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pipeline.operators.accessor import Accessor
from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.gemm import warp_groups
from pipeline.operators.gemm.fragments import result_values
from pipeline.operators.gemm.product import Product
from pipeline.operators.gemm.warp_groups import Ring
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor, coalesce, divide_up, round_up


@dataclass(frozen=True)
class Sizes:
    rows: int
    depth: int
    middle: int
    columns: int
    residuals: int  # operands of the first epilogue that differ from row to row

    @property
    def wide(self) -> int:
        return round_up(self.columns, 32)

    def ring(self, choice: Choice) -> Ring:
        chunk, slots = choice.tile
        return Ring(2 * self.middle // chunk, 2 * chunk * max(self.depth, self.wide), slots)

    def groups_per_unit(self, target: Target, choice: Choice) -> int:
        registers = self.wide // 2 + choice.tile[0] * (4 + self.residuals) // 4 + 22
        registers = max(registers, 112)  # with fewer, the assembler runs the products one by one
        rows = self.depth // 8 * _plane(choice.group // 2) * 2
        return warp_groups.groups_per_unit(target, choice.group, registers, rows + self.ring(choice).bytes)

    def cycles(self, target: Target, choice: Choice, each_result: float) -> float:
        tall, chunk = choice.group // 2, choice.tile[0]
        narrow = max(1, 0.5 + 32 / chunk)  # the first product then waits for local memory
        multiplying = tall * self.middle * (self.depth * narrow + self.wide) / 2048
        fetching = self.middle * (self.depth + self.wide) * 2 / 40
        warp_groups_at_once = self.groups_per_unit(target, choice) * choice.group // 128
        waiting = (tall / 64 * self.middle * (2 + each_result + 300 / chunk) + tall * 80) / warp_groups_at_once
        waiting *= 1 + (choice.tile[1] <= choice.group // 128)  # too few slots for each warp group to have its own
        return divide_up(divide_up(self.rows, tall), target.units) * (max(multiplying, fetching) + waiting)

    def choices(self, target: Target) -> list[Choice]:
        found = []
        for threads in warp_groups.GROUP_SIZES if self.depth % 16 == 0 else ():
            for chunk in (size for size in (128, 64, 32) if self.middle % size == 0):
                options = [Choice("pair", "", (chunk, slots), threads) for slots in (8, 6, 5, 4, 3)]
                found += warp_groups.most_slots(options, lambda choice: self.groups_per_unit(target, choice))
        return found


class _Results(NamedTuple):
    """How the kernel calls one product's functions."""

    prefix: str
    arguments: str
    output: Accessor


def _plane(tall: int) -> int:
    """The values from one 16-byte piece of the rows to the next. One row more keeps the pieces in different banks."""
    return 8 * (tall + 1)


def rows_link(name: str, shape: tuple[int, ...], axis: int, dtype: str, tall: int) -> Tensor:
    """Local memory for `tall` rows of a tensor whose `axis` is summed, as the instruction reads them."""
    order = (*(each for each in range(len(shape)) if each != axis), axis)
    piece = Tensor.new(name, "scratch", (*shape[:axis], 8, *shape[axis + 1 :]), dtype, order)
    pieces = coalesce([(shape[axis] // 8, _plane(tall)), (8, 1)])
    storage = replace(piece.storage, size=round_up(shape[axis] // 8 * _plane(tall) * 2, 128))
    return Tensor(storage, dtype, (*piece.axes[:axis], pieces, *piece.axes[axis + 1 :]))


def configure(drafts: list[Draft], products: list[Product], link: Tensor, sizes: Sizes, choice: Choice) -> Body:
    """The rows are read from `link`. The first product's result is stored unless its place is in local memory."""
    target, (first, second), chunk = drafts[0].target, products, choice.tile[0]
    writer = BodyWriter(target)
    writer.bind("source", link)
    writer.bind("first_weights", warp_groups.pack_for_ring(drafts[0], first, chunk, sizes.depth // 8, False))
    writer.bind("second_weights", warp_groups.pack_for_ring(drafts[1], second, sizes.wide, chunk // 8, True))
    values, parts = {}, []
    for name, product, wide in (("first", first, chunk), ("second", second, sizes.wide)):
        own = BodyWriter(target)
        results = result_values(own, product, 1, wide // 8, wide)
        parts.append(part := own.write("gemm/results.cl", (0, 0), (0, 0), results))
        arguments = ["0" if each.space == "local" else f"{name}_{each.name}" for each in part.arguments]
        for argument, each in zip(arguments, part.arguments, strict=True):
            if each.space != "local":
                writer.bind(argument, each.tensor, writes=each.writes)
        values[name] = _Results(part.name.removesuffix("body"), ", ".join(arguments), results["epilogue"].output)
    numbers = {"chunk": chunk, "depth": sizes.depth, "wide": sizes.wide, "plane": 2 * _plane(choice.group // 2)}
    kept = first.epilogue.output.storage.role != "scratch"
    return writer.write(
        "gemm/pair.cl",
        (sizes.rows, 1),
        (choice.group // 2, 1),
        {
            **values,
            **numbers,
            "ring": sizes.ring(choice),
            "type": first.dtype,
            "kept": kept,
            "turns": choice.group > 128,
        },
        local_bytes=sizes.ring(choice).bytes,
        parts=tuple(parts),
    )
