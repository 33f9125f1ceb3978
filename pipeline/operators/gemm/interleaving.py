"""A first layer on tensor cores, which read 16 aligned bytes at a time.

The input is copied so that each pixel has four channels and each line has its padding. A line of the window is then one
aligned run, and the convolution is one of width 1 over overlapping runs.
"""

from dataclasses import replace

from pipeline.layers.window import Window
from pipeline.operators.body import BodyWriter
from pipeline.operators.gemm.fragments import lane_values
from pipeline.operators.gemm.product import FEW_CHANNELS, Product
from pipeline.operators.operator import Draft
from pipeline.operators.tensor import Tensor, coalesce, round_up
from pipeline.operators.tiling import tile_items
from pipeline.operators.weights import pack


def can_interleave(product: Product) -> bool:
    window = product.window
    aligned = FEW_CHANNELS * window.stride[1] % lane_values(product) == 0
    few = product.x.shape[2] <= FEW_CHANNELS and product.groups == 1
    return few and aligned and window.kernel[1] > 1 and window.dilation[1] == 1


def interleaved(product: Product) -> Product:
    """The same product over the copy. `fill` makes the tensors that it reads."""
    window, (_, images, _, height, _) = product.window, product.x.shape
    run, step = round_up(FEW_CHANNELS * window.kernel[1], lane_values(product)), FEW_CHANNELS * window.stride[1]
    copy = Tensor.new("interleaved input", "arena", (images, height, (product.size[1] - 1) * step + run), product.dtype)
    x = replace(copy, axes=((), copy.axes[0], coalesce([(run, 1)]), copy.axes[1], coalesce([(product.size[1], step)])))
    weights = Tensor.new("interleaved weights", "staging", (1, product.columns, run, window.kernel[0], 1))
    down = Window(
        (window.kernel[0], 1), (window.stride[0], 1), (window.dilation[0], 1), (window.pad[0], 0, window.pad[2], 0)
    )
    return replace(product, x=x, window=down, weights=weights)


def fill(draft: Draft, original: Product, product: Product) -> None:
    pack(draft, original.weights.merge([], [1, 3], [4], [2]), product.weights.merge([], [1, 3], [2]), FEW_CHANNELS)
    lines, width = original.x.shape[1] * original.x.shape[3], lane_values(product)
    length = (product.size[1] - 1) * FEW_CHANNELS * original.window.stride[1] + product.run
    copy = replace(product.x, axes=(coalesce([(lines, length)]), coalesce([(length, 1)])))
    writer, extent = BodyWriter(draft.target), (lines, length // width)
    values = {
        "x": writer.bind("source", original.x.merge([1], [2], [3], [4])),
        "copy": writer.bind("copy", copy, 1, width, writes=True),
        "left": original.window.pad[1],
    }
    draft.launches.append(writer.write("gemm/interleave.cl", extent, tile_items(draft.target, extent, 2), values))
