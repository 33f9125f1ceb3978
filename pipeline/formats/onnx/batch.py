"""Make a symbolic batch `batch`.

Shape arithmetic is folded to numbers, so the model is translated for two sizes. What differs between the results
depends on the batch, and must be something that a description can say for every size.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice

import numpy as np

from pipeline.formats.onnx.building import has_equal_rows
from pipeline.formats.onnx.draft import Layer, Outputs, constant, in_order, rewrite
from pipeline.formats.onnx.inputs import BATCH, Port
from pipeline.formats.onnx.rewrites import simplify
from pipeline.formats.onnx.source import Source
from pipeline.formats.onnx.translation import Translation

REST = -1
_are_equal = partial(np.array_equal, equal_nan=True)


class FixedBatch(Exception):
    """Why one description cannot serve every size of the batch."""


def for_any_batch(source: Source, ports: Sequence[Port], one_row: Translation) -> Outputs:
    """Layers whose parameters hold for every size, though their shapes are those of one."""
    sizes = _telling_sizes(one_row)
    first, second = (_layers_for(size, source, ports, one_row) for size in sizes)
    orders = in_order(first.values()), in_order(second.values())
    if len(orders[0]) != len(orders[1]):
        raise FixedBatch("the layers change with the number of rows")
    twins = dict(zip(*orders, strict=True))
    general: dict[Layer, Layer] = {}
    for each, twin in twins.items():
        if each.kind != twin.kind or tuple(twins[x] for x in each.inputs) != twin.inputs:
            raise FixedBatch("the layers change with the number of rows")
        inputs = tuple(general[x] for x in each.inputs)
        general[each] = replace(_for_both(each, twin, sizes), inputs=inputs)
    return {name: general[each] for name, each in first.items()}


def _telling_sizes(one_row: Translation) -> list[int]:
    """Two primes that divide no size in the model, so that nothing else can pass for the batch."""
    sizes = {size for each in in_order(one_row.outputs.values()) for size in each.shape if size}
    primes = (number for number in count(5) if all(number % factor for factor in range(2, number)))
    return list(islice((prime for prime in primes if all(size % prime for size in sizes)), 2))


def _layers_for(size: int, source: Source, ports: Sequence[Port], one_row: Translation) -> Outputs:
    translation = Translation(source, ports, size)
    if translation.problems:
        raise FixedBatch(f"{size} rows fail at {translation.problems[0]}")
    if translation.branches != one_row.branches:
        raise FixedBatch("an If takes another branch for one row")
    rows = next(each for each, port in zip(translation.inputs, ports, strict=True) if BATCH in port.dimensions)

    def repeat_one_row(x: Layer, shared: set[Layer]) -> Layer | None:
        if not (has_equal_rows(x) and x.shape[0] == size):
            return None
        return Layer("expand", x.shape, (constant(x.value[:1], x.name), rows), {"shape": [size, *x.shape[1:]]})

    return rewrite(simplify(translation.outputs), repeat_one_row)


def _for_both(x: Layer, twin: Layer, sizes: Sequence[int]) -> Layer:
    if x.kind in ("reshape", "expand") and x.rank == twin.rank:
        shape = [_for_both_sizes(pair, sizes) for pair in zip(x.shape, twin.shape, strict=True)]
        if shape.count(REST) <= (x.kind == "reshape"):
            return replace(x, params={"shape": shape or [1]})
    elif x.params == twin.params and all(map(_are_equal, x.tensors.values(), twin.tensors.values())):
        return x
    raise FixedBatch(f"a layer of the kind `{x.kind}` changes with the number of rows")


def _for_both_sizes(lengths: tuple[int, int], sizes: Sequence[int]) -> int | str:
    if lengths[0] == lengths[1]:
        return lengths[0]
    return BATCH if list(lengths) == list(sizes) else REST
