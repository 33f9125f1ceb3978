"""How long a product takes on NVIDIA's tensor cores, to rank the candidates when nothing is tuned.

The constants are in cycles. They were fitted to the times of some thousands of candidates on an H200.
"""

from dataclasses import dataclass

from pipeline.operators.gemm.product import Product
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, divide_up


@dataclass
class Rates:
    product: float = 1.0  # against the instruction's stated rate
    byte: float = 0.025  # brought into a multiprocessor
    result: float = 0.02  # a value stored
    step: float = 0.01  # one simple step of the epilogue, for a value
    tile: float = 100  # starting a work-group
    first_wait: float = 2000  # from a work-group's start to its first product, and from its last to its end
    wait: float = 500  # each further time that it waits for memory
    own_products: float = 1.0  # shares of a work-group's own work that it cannot overlap with anything
    own_bytes: float = 0.3
    own_results: float = 1.0
    launch: float = 5000
    memory: float = 0.065  # a byte to or from the device's memory, for each multiprocessor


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
    epilogue = product.epilogue
    steps = sum(5 if "sigmoid" in step.code or "cdf" in step.code else 1 for step in epilogue.steps)
    whole = [tensor for tensor in epilogue.tensors() if tensor.stride(1)]
    multiplying = work.products * rates.product
    fetching = (work.bytes + work.results * sum(ITEM_BYTES[tensor.dtype] for tensor in whole[1:])) * rates.byte
    finishing = work.results * (rates.result * ITEM_BYTES[epilogue.output.dtype] / 2 + rates.step * steps)
    busy = _soft_max(multiplying, fetching, finishing) + rates.tile
    alone = rates.first_wait + work.waits * rates.wait + rates.own_products * multiplying + rates.own_bytes * fetching
    alone += rates.own_results * finishing * 256 / work.threads
    each = divide_up(tiles, target.units)
    rounds = (divide_up(each, at_once) + max(1, each / at_once)) / 2
    moving = sum(tensor.bytes for tensor in (product.x, *whole)) * rates.memory / target.units
    return _soft_max(each * busy, rounds * alone, moving) + rates.launch


def _soft_max(*times: float) -> float:
    """Work that overlaps never does so perfectly."""
    return sum(time**3 for time in times) ** (1 / 3)
