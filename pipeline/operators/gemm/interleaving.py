"""A first layer on tensor cores, which read 16 aligned bytes at a time.

The input is copied so that each pixel has four channels and each image has its padding. A line of the window is then
one aligned run, and the convolution is one of width 1 over overlapping runs. In a chain, the copy is in local memory.
"""

from dataclasses import replace

from pipeline.layers.window import Window
from pipeline.operators.body import BodyWriter
from pipeline.operators.chain import Stage, in_scratch, lines_read
from pipeline.operators.gemm.fragments import lane_values
from pipeline.operators.gemm.product import FEW_CHANNELS, Product
from pipeline.operators.operator import Draft
from pipeline.operators.tensor import ITEM_BYTES, Tensor, coalesce, divide_up, round_up
from pipeline.operators.tiling import tile_items
from pipeline.operators.weights import pack


def can_interleave(window: Window, channels: int, groups: int, dtype: str) -> bool:
    aligned = FEW_CHANNELS * window.stride[1] * ITEM_BYTES[dtype] % 16 == 0
    return channels <= FEW_CHANNELS and groups == 1 and aligned and window.kernel[1] > 1 and window.dilation[1] == 1


def run_length(window: Window, dtype: str) -> int:
    return round_up(FEW_CHANNELS * window.kernel[1], 16 // ITEM_BYTES[dtype])


def line_length(window: Window, outputs: int, dtype: str) -> int:
    return (outputs - 1) * FEW_CHANNELS * window.stride[1] + run_length(window, dtype)


def interleaved(draft: Draft, product: Product) -> Product:
    """The same product over the copy. `fill` makes the tensors that it reads."""
    window, dtype, (lines, across) = product.window, product.dtype, product.size
    height, length = (lines - 1) * window.stride[0] + window.span(0), line_length(window, across, dtype)
    copy = Tensor.new("interleaved input", "arena", (product.x.shape[1], height, length), dtype)
    if draft.strip:
        copy = in_scratch(copy, lines_read(window, draft.strip, height) * length)
    run, outputs = coalesce([(run_length(window, dtype), 1)]), coalesce([(across, FEW_CHANNELS * window.stride[1])])
    x = replace(copy, axes=((), copy.axes[0], run, copy.axes[1], outputs))
    weights = Tensor.new("interleaved weights", "staging", (1, product.columns, x.shape[2], window.kernel[0], 1))
    down = Window((window.kernel[0], 1), (window.stride[0], 1), (window.dilation[0], 1))
    return replace(product, x=x, window=down, weights=weights)


def fill(draft: Draft, original: Product, product: Product) -> None:
    pack(draft, original.weights.merge([], [1, 3], [4], [2]), product.weights.merge([], [1, 3], [2]), FEW_CHANNELS)
    (_, images, _, height, _), width = product.x.shape, lane_values(product)
    length = line_length(original.window, product.size[1], product.dtype)
    copy = replace(product.x, axes=(coalesce([(images * height, length)]), coalesce([(length, 1)])))
    writer, extent = BodyWriter(draft.target), (images * height, length // width)
    held = lines_read(product.window, draft.strip, height)
    tile = (held, extent[1]) if draft.strip else tile_items(draft.target, extent, 2)
    each = divide_up(tile[0] * tile[1], draft.target.group)
    values = {
        "x": writer.bind("source", original.x.merge([1], [2], [3], [4])),
        "copy": writer.bind("copy", copy, 1, width, writes=True),
        "window": original.window,
        "lines": height,
        "batch": divide_up(each, divide_up(each, 8)),
    }
    body = writer.write("gemm/interleave.cl", extent, tile, values)
    if draft.strip:
        draft.feed = Stage(body, height, copy, length)
    else:
        draft.launches.append(body)
