"""3×3 convolution by Winograd's F(2×2) and F(4×4): two transforms around one matrix product for each point.

The transforms do not mix channels, so with groups there is one product for each point of each group.

A choice's `tile` is the side of an output tile, the tiles in a chained block (0: three launches), and then the core's
own tile.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from pipeline.layers.kind import Array
from pipeline.operators.body import Body, BodyWriter, Pair
from pipeline.operators.chain import Stage, chain, in_scratch
from pipeline.operators.epilogue import Epilogue
from pipeline.operators.gemm.cores import core_choices, multiply
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import MAX_ELEMENTS, Tensor, divide_up, round_up
from pipeline.operators.tiling import tile_items, vector_width
from pipeline.operators.weights import generic_body

# Besides infinity. For F(4×4) these lose fewer bits than the usual ±1 and ±2.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
_CHAINED_WEIGHTS = 3 << 20  # bytes: each block of a chain reads them all
_CHAIN_SCRATCH = 480 << 10


@cache
def _matrices(side: int) -> tuple[Array, Array, Array]:
    """For the input, the kernel and the output: Toom and Cook's construction."""
    points = np.array(_POINTS[side], float)
    others = [np.delete(points, number) for number in range(len(points))]
    for_input = [*(np.append(np.poly(roots)[::-1], 0) for roots in others), np.poly(points)[::-1]]
    scales = np.array([np.prod(point - roots) for point, roots in zip(points, others, strict=True)])
    for_kernel = np.vstack([np.vander(points, 3, increasing=True) / scales[:, None], [0, 0, 1]])
    for_output = np.vstack([np.vander(points, side, increasing=True), np.eye(side)[-1]]).T
    return np.array(for_input), for_kernel, for_output


def _grid(draft: Draft, side: int) -> Pair:
    return divide_up(draft.output.shape[2], side), divide_up(draft.output.shape[3], side)


def _tiles(draft: Draft, side: int) -> int:
    down, across = _grid(draft, side)
    return draft.output.shape[0] * down * across


def _pitch(channels: int) -> int:
    """A little more than needed, so that a tile's points do not all meet in one set of the cache."""
    return round_up(channels, 16) | 16


def _has_fast_bf16(draft: Draft) -> bool:
    return draft.node.options.dtype == "bf16" and "bf16_dot" in draft.target.features


def _dtype(draft: Draft, side: int) -> str:
    """The transforms magnify rounding errors: F(2×2) only a little, F(4×4) too much for anything but float32."""
    return "bf16" if side == 2 and _has_fast_bf16(draft) else "f32"


def cost(draft: Draft, side: int) -> float:
    """The time as a share of the direct method's, roughly."""
    inputs, outputs = draft.inputs[0].shape[1], draft.output.shape[1]
    target, groups = draft.target, draft.node.params["groups"]

    def multiplying(rows: int, matrices: int) -> float:
        streaming = 16  # the rows that could be multiplied while the weights arrive
        return matrices * (inputs // groups) * outputs * (max(rows, streaming) + 0.3 * min(rows, streaming))

    tiles, points = _tiles(draft, side), (side + 2) ** 2
    transforming = tiles * points * (inputs + outputs) * (12 if target.is_cpu else 70)
    if groups > 1:  # too little arithmetic is left to hide the points' way to memory and back
        transforming = transforming * 3 // 2
    rows = tiles if target.is_cpu else round_up(tiles, 64)
    direct = multiplying(draft.output.size // outputs, 9) / (1.9 if _has_fast_bf16(draft) else 1)
    return (multiplying(rows, points) / (1.9 if _dtype(draft, side) == "bf16" else 1) + transforming) / direct


def choices(draft: Draft) -> list[Choice]:
    found = []
    channels = draft.inputs[0].shape[1], draft.output.shape[1]
    for side in sorted(_POINTS, key=lambda side: cost(draft, side)):
        if (side + 2) ** 2 * max(_tiles(draft, side), channels[0]) * _pitch(max(channels)) > MAX_ELEMENTS // 2:
            continue
        for block in _blocks(draft, side):
            inner, product = _product(draft, block, *_at_points(draft, side, block))
            cores = core_choices(inner, product, "winograd")[:3]
            found += [replace(choice, tile=(side, block, *choice.tile)) for choice in cores]
    return found


def _blocks(draft: Draft, side: int) -> list[int]:
    target, points, tiles = draft.target, (side + 2) ** 2, _tiles(draft, side)
    inputs, outputs = draft.inputs[0].shape[1], draft.output.shape[1]
    most = min(_CHAIN_SCRATCH, target.local_bytes // 2) // (4 * points * (_pitch(inputs) + _pitch(outputs)))
    if not target.is_cpu or most < 6 or "chains" not in draft.node.options.fusions:
        return [0]
    block = divide_up(tiles, round_up(divide_up(tiles, most), target.units))
    weight_bytes = 4 * points * inputs * outputs // draft.node.params["groups"]
    return [block, 0] if weight_bytes <= _CHAINED_WEIGHTS and block >= 6 else [0, block]


def _at_points(draft: Draft, side: int, block: int) -> tuple[Tensor, Tensor]:
    """The transformed input and the products, as [points, tiles, channels]."""
    points, tiles = (side + 2) ** 2, _tiles(draft, side)

    def at_points(channels: int, dtype: str = "f32") -> Tensor:
        pitch = _pitch(channels) if draft.target.is_cpu else round_up(channels, 4)
        whole = Tensor.new(
            "Winograd's points", "arena", (points, tiles, pitch), dtype, order=(1, 0, 2) if block else None
        )
        return (in_scratch(whole, block * points * pitch) if block else whole).slice(2, range(channels))

    return at_points(draft.inputs[0].shape[1], _dtype(draft, side)), at_points(draft.output.shape[1])


def _product(draft: Draft, block: int, before: Tensor, after: Tensor) -> tuple[Draft, Product]:
    (points, tiles, _), groups = before.shape, draft.node.params["groups"]
    x, y = (
        each.reshape(points, tiles, groups, each.shape[2] // groups).merge([0, 2], [1], [3]) for each in (before, after)
    )
    weights = Tensor.new("transformed weights", "staging", (points * groups, y.shape[2], x.shape[2]))
    product = Product.of_matrices(x, weights, Epilogue(y), x.dtype)
    return replace(draft, launches=[], strip=block, calls=divide_up(tiles, block or tiles)), product


def configure(draft: Draft, weight: Tensor, epilogue: Epilogue, choice: Choice) -> None:
    target, (side, block, *tile) = draft.target, choice.tile
    for_input, for_kernel, for_output = _matrices(side)
    before, after = _at_points(draft, side, block)
    inner, product = _product(draft, block, before, after)

    factors, starts = np.kron(for_kernel, for_kernel), product.weights.offsets(0)[:: draft.node.params["groups"]]
    reads = {"weight": weight, "factors": Tensor.table(factors.ravel()), "starts": Tensor.table(starts)}
    extent = (weight.size // 9, len(starts))
    draft.prepare.append(generic_body(target, "prepare/winograd.cl", extent, reads, {"transformed": product.weights}))

    def transform(template: str, points: Tensor, matrix: Array) -> Body:
        writer, (_, tiles, channels) = BodyWriter(target), points.shape
        width = min(vector_width(target, channels), 16 if target.is_cpu else 2)
        values = {"matrix": matrix.tolist(), "side": side, "tiles": _grid(draft, side)}
        if points is before:
            values |= {"x": writer.bind("source", draft.inputs[0], 1, width), "pad": draft.node.params["window"].pad}
        else:
            values["epilogue"] = epilogue.bind(writer, 1, width)
        values["points"] = writer.bind("points", points, 2, width, writes=points is before)
        extent = (tiles, divide_up(channels, width))
        return writer.write(template, extent, tile_items(target, extent, work=200), values)

    multiply(inner, product, replace(choice, tile=tuple(tile)))
    first, last = transform("winograd/input.cl", before, for_input), transform("winograd/output.cl", after, for_output)
    if block:
        links = zip((first, *inner.launches, last), (before, after, None), strict=True)
        stages = [Stage(body, product.rows, link, link.stride(1) if link else 0) for body, link in links]
        joined = chain(target, stages, 1, block)
        draft.launches.append(replace(joined, in_place=epilogue.in_place(others=(draft.inputs[0],))))
    else:
        draft.launches += [first, *inner.launches, replace(last, in_place=epilogue.in_place())]
