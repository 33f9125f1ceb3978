"""A first layer and its max pool in one body: see `kernels/gemm/stem.cl`."""

from dataclasses import replace

from pipeline.layers.window import Window
from pipeline.operators.body import BodyWriter
from pipeline.operators.chain import Stage
from pipeline.operators.epilogue import Epilogue
from pipeline.operators.gemm.product import Product
from pipeline.operators.operator import Draft
from pipeline.operators.tensor import Tensor, divide_up

THREADS, CHANNELS = 128, 64


def configure(draft: Draft, product: Product, epilogue: Epilogue, pooled: Tensor) -> Stage:
    """`product` is the interleaved one, and `epilogue` the convolution's in its own shape."""
    panels, (images, _, lines, across), window = divide_up(product.columns, CHANNELS), pooled.shape, product.window
    # Columns: panel, warp, lane, half. Depth: step, piece of 16 bytes, word, value.
    digits = (panels, 4, 8, 2), (product.depth // 16, 2, 4, 2)
    writer = BodyWriter(draft.target)
    writer.bind("weights", product.pack(draft, *digits, (0, 1, 2, 5, 3, 7, 6, 4, 8), product.dtype, 8))
    values = {
        "x": writer.bind("source", product.x),
        "epilogue": replace(epilogue, output=pooled).bind(writer, 1, 2),
        "product": product,
        "slices": divide_up(across, 4),
        "type": product.dtype,
    }
    # The last runs of a line reach a little past its end.
    body = writer.write("gemm/stem.cl", (images * lines, panels), (1, 1), values, local_bytes=256, channels=CHANNELS)
    stride = window.stride[0]
    both = Window((window.span(0) + 2 * stride, 1), (2 * stride, 1), pad=(stride, 0, 0, 0))
    return Stage(body, lines, window=both, slab=CHANNELS)
