"""What the cores on Hopper's warp-group products share: see `kernels/gemm/warp_groups.cl`."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.operators.gemm.fragments import bundle_of, lane_values
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor, divide_up

GROUP_SIZES = (256, 128, 384)


@dataclass(frozen=True)
class Ring:
    steps: int
    slot_bytes: int
    most_slots: int

    @property
    def slots(self) -> int:
        return min(self.steps, self.most_slots)

    @property
    def bytes(self) -> int:
        """With the signals."""
        return self.slots * self.slot_bytes + 128


def widths(product: Product) -> list[int]:
    return [wide for wide in (16, 32, 64, 96, 112, 128, 160, 192, 256) if wide < product.columns + 32]


def operand_registers(product: Product, results: int) -> int:
    """For the epilogue's operands that differ from row to row, given a work-item's number of results."""
    return results // 4 * (len(product.per_row) - 1)


def groups_per_unit(target: Target, threads: int, registers: int, local_bytes: int) -> int:
    """0 if not even one fits."""
    by_registers = 65536 // (threads * registers) if registers <= 250 else 0
    return min(by_registers, (target.local_bytes + 2048) // (local_bytes + 3072), 768 // threads)


def most_slots(options: list[Choice], crowd_of: Callable[[Choice], int]) -> list[Choice]:
    """Of options with ever fewer slots, the first that costs no work-group; none if nothing fits."""
    crowds = [crowd_of(choice) for choice in options]
    return [options[crowds.index(max(crowds))]] if max(crowds) else []


def pack_for_ring(draft: Draft, product: Product, wide: int, pieces: int, from_lanes: bool) -> Tensor:
    """Panels of `wide` columns, in steps of `pieces` × 16 bytes of depth.

    Rows that come `from_lanes` have a whole piece in one lane, so there four pieces and their words change places.
    """
    width, slices = lane_values(product), wide // 8
    bundle, steps = bundle_of(product, slices), product.padded_depth(width, pieces * width) // (pieces * width)
    # Columns: panel, bundle, lane, slice, pair. Depth: step, some pieces, one of them, word, value.
    columns = (divide_up(product.columns, wide), slices // bundle, 4, bundle, 2)
    depth = (steps, pieces // 4, 4, 4, width // 4) if from_lanes else (steps, 1, pieces, 4, width // 4)
    piece, word = (9, 8) if from_lanes else (8, 9)
    parts = ("tf32_leading", "tf32_remainder") if product.dtype == "f32" else ("",)
    return product.pack(
        draft, columns, depth, (0, 1, 6, 11, 2, 4, 7, piece, 3, 5, word, 10), product.dtype, width, parts
    )
