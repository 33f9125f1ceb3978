"""Depthwise convolution on tensor cores, within a chain: see `kernels/banded.cl`.

A choice's `tile` is a warp's lines.
"""

import math

from pipeline.layers.window import Window
from pipeline.operators.body import BodyWriter
from pipeline.operators.epilogue import epilogue_of
from pipeline.operators.operator import Choice, Draft
from pipeline.operators.tensor import Tensor, divide_up
from pipeline.operators.weights import pack


def suits(window: Window) -> bool:
    return window.dilation == (1, 1) and max(window.kernel) <= 9 and max(window.stride) <= 2


def pays(window: Window, lines: int, across: int, channels: int) -> bool:
    """A small strip leaves most of an instruction's segments empty, and a stride makes its loads meet in banks."""
    return suits(window) and lines * across * channels >= 4096 and window.taps > 3 * math.prod(window.stride)


def _passes(window: Window) -> int:
    return divide_up(3 * window.stride[1] + window.kernel[1], 4)


def cycles(window: Window, lines: int, across: int, channels: int, tall: int) -> float:
    """Of a multiprocessor, for a strip. The slowest of a work-group's 8 warps counts for half."""
    items = divide_up(divide_up(lines, tall) * divide_up(across, 4), 16) * divide_up(channels, 8)
    reads = _passes(window) * ((tall - 1) * window.stride[0] + window.kernel[0])
    products = _passes(window) * window.kernel[0] * tall * 4
    instructions = 16 * reads + products + 6 * _passes(window) * window.kernel[0] + 44 * tall + 70
    each = max(1.1 * products, 8 * window.stride[1] * reads + 8 * tall) + instructions / 6
    return (items + 8 * divide_up(items, 8)) / 2 * each


def _talls(window: Window, lines: int, registers: int) -> range:
    return range(1, max(1, min(lines, (registers - 34 - 4 * window.kernel[0]) // 16)) + 1)


def least_cycles(window: Window, lines: int, across: int, channels: int, registers: int) -> float:
    return min(cycles(window, lines, across, channels, tall) for tall in _talls(window, lines, registers))


def choices(draft: Draft, window: Window) -> list[Choice]:
    x, output = draft.inputs[0], draft.output
    in_links = x.storage.role == output.storage.role == "scratch" and output.shape[1] % 8 == 0
    if not (in_links and draft.target.pairs_up(x.dtype) and suits(window)):
        return []
    talls = _talls(window, draft.strip, draft.registers)
    sizes = draft.strip, output.shape[3], draft.slab or output.shape[1]
    return [Choice("banded", "", (tall,), 256) for tall in sorted(talls, key=lambda tall: cycles(window, *sizes, tall))]


def configure(draft: Draft, window: Window, weight: Tensor, bias: Tensor | None, choice: Choice) -> None:
    x, (images, channels, lines, _) = draft.inputs[0], draft.output.shape
    packed = Tensor.new("weights", "constant", (channels // 8, 8, window.taps), x.dtype, (0, 2, 1))
    pack(draft, weight.reshape(1, channels, 1, window.taps), packed.merge([], [0, 1], [2]), window.taps)
    writer = BodyWriter(draft.target)
    values = {
        "x": writer.bind("source", x, 1, 8),
        "weights": writer.bind("weights", packed.merge([0, 1], [2]), 0, 8),
        "bias": bias and writer.bind("bias", bias, 0, 8),
        "epilogue": epilogue_of(draft).bind(writer, 1, 8),
        "window": window,
        "tall": choice.tile[0],
        "passes": _passes(window),
    }
    extent, tile = (images * lines, channels // 8), (draft.strip, (draft.slab or channels) // 8)
    draft.launches.append(writer.write("banded.cl", extent, tile, values, local_bytes=16, channels=8))
