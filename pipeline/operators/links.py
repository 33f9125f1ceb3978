"""The stages that move 16-bit values into and out of a chain's local memory on NVIDIA's GPUs."""

from collections.abc import Sequence
from itertools import accumulate

from pipeline.operators.body import Body, BodyWriter
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor


def pixels(image: Tensor) -> Tensor:
    return image.merge([0, 2, 3], [1])


def fill(target: Target, sources: Sequence[Tensor], link: Tensor, held: int, registers: int, slab: int = 0) -> Body:
    """The matrices come to lie side by side in the link, `held` rows at a time."""
    writer, (rows, channels) = BodyWriter(target), link.shape
    accessors = [writer.bind(f"source{number}", source, 1, 8) for number, source in enumerate(sources)]
    firsts = accumulate((source.shape[1] for source in sources), initial=0)
    values = {
        "sources": list(zip(accessors, firsts, strict=False)),
        "link": writer.bind("link", link, 1, 8, writes=True),
        "most": min(16, (registers - 24) // 4),
    }
    return writer.write("link/fill.cl", (rows, channels // 8), (held, (slab or channels) // 8), values, channels=8)


def drain(target: Target, link: Tensor, output: Tensor, strip: int, slab: int, means: Tensor | None) -> Body:
    """`means` gets a value for each strip, [images, channels, strips, 1], whose own mean is that of the image."""
    writer, (images, channels, height, width) = BodyWriter(target), output.shape
    values = {
        "link": writer.bind("link", pixels(link), 1, 8),
        "result": writer.bind("result", pixels(output), 1, 8, writes=True),
        "means": means and writer.bind("means", means.merge([0], [1], [2]), 1, 2, writes=True),
        "pixels": height * width,
    }
    extent, tile = (images * height * width, channels // 8), (strip * width, (slab or channels) // 8)
    return writer.write("link/drain.cl", extent, tile, values, channels=8)
