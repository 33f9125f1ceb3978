"""How long a product takes on NVIDIA's tensor cores, to rank the candidates when nothing is tuned.

The constants are in cycles. They were estimated from the times of some thousands of candidates on an H100 and an H200.
"""

from dataclasses import dataclass

from pipeline.operators.gemm.product import Product
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, divide_up, round_up


@dataclass(frozen=True)
class Rates:
    product: float  # a product's time against the instruction's stated rate
    byte: float  # a byte brought into a multiprocessor
    result: float  # a value stored
    step: float  # one simple step of the epilogue, for a value
    tile: float  # starting a work-group
    first_wait: float  # from a work-group's start to its first product, and its last to its end
    wait: float  # each further wait for memory
    own_products: float  # the shares of a work-group's own products,
    own_bytes: float  # fetches,
    own_results: float  # and results that it cannot overlap with anything
    launch: float
    memory: float  # a byte to or from the device's memory, for each multiprocessor


_TABLE = {
    "product": (1.7, 1.0, 0.69, 0.46, 1),
    "byte": (0.039, 0.018, 0.02, 0.023, 0.0078),
    "result": (0.028, 0.03, 0.017, 0.018, 0.1),
    "step": (0.01, 0.02, 0.036, 0.01, 0.023),
    "tile": (130, 100, 19, 320, 53),
    "first_wait": (650, 600, 2300, 2800, 5600),
    "wait": (600, 590, 420, 260, 760),
    "own_products": (0.95, 1.0, 0.79, 1.1, 0.28),
    "own_bytes": (0.096, 0.5, 0.27, 0.92, 0.079),
    "own_results": (0.8, 1.0, 0.77, 2.4, 1.5),
    "launch": (7500, 3000, 9600, 7900, 13000),
    "memory": (0.084, 0.01, 0.063, 0.063, 0.082),
}
MMA, RESIDENT_MMA, STAGED, THROUGH_REGISTERS, PATCH = (
    Rates(**{name: row[column] for name, row in _TABLE.items()}) for column in range(5)
)


@dataclass(frozen=True)
class Work:
    """Of one tile."""

    products: float  # cycles
    bytes: float
    results: int
    waits: float
    threads: int


def cycles(product: Product, target: Target, rates: Rates, work: Work, tiles: int, at_once: int) -> float:
    """`at_once` work-groups share a multiprocessor, and hide each other's waits."""
    whole, steps = product.per_row, product.simple_steps
    multiplying = work.products * rates.product
    fetching = (work.bytes + work.results * sum(ITEM_BYTES[tensor.dtype] for tensor in whole[1:])) * rates.byte
    finishing = work.results * (rates.result * ITEM_BYTES[whole[0].dtype] / 2 + rates.step * steps)
    busy = soft_max(multiplying, fetching, finishing) + rates.tile
    alone = rates.first_wait + work.waits * rates.wait + rates.own_products * multiplying + rates.own_bytes * fetching
    alone += rates.own_results * finishing * 256 / work.threads
    each = divide_up(tiles, target.units)
    rounds = (divide_up(each, at_once) + max(1, each / at_once)) / 2
    # The last round's work-groups often land together.
    most = (2 * each + round_up(each, at_once)) / 3 if each > at_once else each
    moving = product.traffic * rates.memory / target.units
    return soft_max(most * busy, rounds * alone, moving) + rates.launch


def soft_max(*times: float) -> float:
    """Work that overlaps never does so perfectly."""
    return sum(time**3 for time in times) ** (1 / 3)
