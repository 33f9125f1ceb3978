"""The sliding window that convolutions and pools share. A 1-D window is a 2-D one of height 1."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.layers.deferred import np
from pipeline.layers.kind import Array, Misfit, Params, Shape, require_rank, show
from pipeline.layers.parameters import PAIR, REQUIRED, Either, ListOf, Parameter, Whole, Word

Pair = tuple[int, int]
Padding = tuple[int, int, int, int]  # top, left, bottom, right

CELLS = Either((Whole(0), ListOf(Whole(0), (1, 2, 4))))
KERNEL = Parameter("kernel", PAIR, REQUIRED, "The window's size: a number or [h, w].")
STRIDE = Parameter("stride", PAIR, 1, "The window's step: a number or [h, w].")
DILATION = Parameter("dilation", PAIR, 1, "The distance between the window's cells: a number or [h, w].")
PAD = Parameter(
    "pad",
    Either((*CELLS.options, Word(("same", "same_lower", "valid")))),
    0,
    "Cells added at the edges: a number, [h, w], [top, left, bottom, right] ([left, right] in 1-D), "
    "`same` (an odd cell goes last), `same_lower` (it goes first) or `valid`.",
)


@dataclass(frozen=True)
class Window:
    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    pad: Padding = (0, 0, 0, 0)

    @property
    def taps(self) -> int:
        return self.kernel[0] * self.kernel[1]

    def span(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    def count(self, size: int, axis: int, ceil: bool = False) -> int:
        """How many windows fit along one axis. With `ceil`, a last one may overhang if it starts on the input."""
        before, stride = self.pad[axis], self.stride[axis]
        room = size + before + self.pad[axis + 2] - self.span(axis)
        if not ceil:
            return room // stride + 1
        last = -(-room // stride)
        return last + (last * stride < size + before)

    def output(self, shape: Shape, channels: int, ceil: bool = False) -> Shape:
        if max(shape[2:]) + 2 * max(self.pad) >= 2**31:
            raise Misfit(f"a pad of {max(self.pad)} takes positions in {{0}}, {show(shape)}, past {2**31}", "pad")
        sizes = [self.count(size, axis, ceil) for axis, size in enumerate(planar(shape)[2:])]
        if min(sizes) < 1:
            spans = [self.span(0), self.span(1)][4 - len(shape) :]
            raise Misfit(f"the window spans {show(spans)}, more than {{0}}, {show(shape)}, with its padding", "kernel")
        return (shape[0], channels, *sizes[4 - len(shape) :])

    def views(self, x: Array, output: Shape, fill: float) -> Iterator[tuple[int, int, Array]]:
        """For each cell of the window, what it covers in every position, as [N, C, output h, output w]."""
        top, left, bottom, right = self.pad
        widths = [(0, 0), (0, 0), (top, bottom + self.stride[0]), (left, right + self.stride[1])]
        padded = np.pad(x.reshape(planar(x.shape)), widths, constant_values=fill)
        height, width = planar(output)[2:]
        for i, j in np.ndindex(self.kernel):
            cells = padded[:, :, i * self.dilation[0] :: self.stride[0], j * self.dilation[1] :: self.stride[1]]
            yield i, j, cells[:, :, :height, :width]


def planar(shape: Shape) -> Shape:
    """[N, C, L] as [N, C, 1, L]."""
    return (*shape[:2], 1, shape[2]) if len(shape) == 3 else shape


def pair(params: Params, name: str, shape: Shape, neutral: Any = 1) -> tuple[Any, Any]:
    value, dimensions = params[name], len(shape) - 2
    values = tuple(value) if isinstance(value, Sequence) else (value,) * dimensions
    if len(values) != dimensions:
        raise Misfit(f"`{name}` has {len(values)} values, but {{0}}, {show(shape)}, is {dimensions}-D", name)
    return (values[0], values[1]) if dimensions == 2 else (neutral, values[0])


def stated_padding(params: Params, shape: Shape) -> Padding:
    pad = params["pad"]
    if isinstance(pad, Sequence) and len(pad) == 2 * (len(shape) - 2):
        return (pad[0], pad[1], pad[2], pad[3]) if len(pad) == 4 else (0, pad[0], 0, pad[1])
    height, width = pair(params, "pad", shape, neutral=0)
    return height, width, height, width


def resolve_window(params: Params, shape: Shape, transposed: bool = False) -> Window:
    require_rank(shape, (3, 4), "[N, C, H, W] or [N, C, L]")
    window = Window(pair(params, "kernel", shape), pair(params, "stride", shape), pair(params, "dilation", shape))
    mode = params["pad"]
    if mode == "valid":
        return window
    if not isinstance(mode, str):
        return Window(window.kernel, window.stride, window.dilation, stated_padding(params, shape))
    totals = []
    for axis, size in enumerate(planar(shape)[2:]):
        stride, span = window.stride[axis], window.span(axis)
        totals.append(max(0, span - stride if transposed else (-(-size // stride) - 1) * stride + span - size))
    top, left = ((total + (mode == "same_lower")) // 2 for total in totals)
    return Window(window.kernel, window.stride, window.dilation, (top, left, totals[0] - top, totals[1] - left))
