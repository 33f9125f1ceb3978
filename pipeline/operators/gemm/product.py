"""The problem that every core solves, and the loader through which a core reads its left operand."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pipeline.layers.window import Window
from pipeline.operators.accessor import Vectors
from pipeline.operators.body import BodyWriter, Pair
from pipeline.operators.epilogue import Epilogue
from pipeline.operators.operator import Draft
from pipeline.operators.tensor import Tensor, round_up
from pipeline.operators.weights import pack

FEW_CHANNELS = 4  # up to this many, vectors run along the window's lines instead of the channels


@dataclass(frozen=True)
class Shortcut:
    """A matrix whose rows continue a product's, after its last run."""

    x: Tensor  # [rows, depth]
    weights: Tensor  # [columns, depth]


@dataclass(frozen=True)
class Product:
    """For each group, a matrix with one row for each position of a window, times the weights.

    A row is read in `runs` of `run` values that are neighbours in memory: the channels under one cell of the window,
    or, `by_lines`, one line of the window in one channel.
    """

    x: Tensor  # [groups, images, channels, height, width]
    window: Window
    size: Pair  # the window's positions down and across
    weights: Tensor  # [groups, columns, channels, window's height, window's width]
    epilogue: Epilogue  # [groups, rows, columns]
    dtype: str  # the precision asked for
    gate: Tensor | None = None  # like x, which it multiplies; only for a matrix
    shortcut: Shortcut | None = None  # it and x have whole vectors, and there is one group
    sparse: bool = False  # whether many values of x are likely to be 0

    @classmethod
    def of_matrices(cls, x: Tensor, weights: Tensor, epilogue: Epilogue, dtype: str) -> "Product":
        """[groups, rows, depth] times [groups, columns, depth]."""
        x, weights = x.merge([0], [1], [2], [], []), weights.merge([0], [1], [2], [], [])
        return cls(x, Window((1, 1)), (1, 1), weights, epilogue, dtype)

    @cached_property
    def groups(self) -> int:
        return self.x.shape[0]

    @cached_property
    def rows(self) -> int:
        return self.x.shape[1] * self.size[0] * self.size[1]

    @cached_property
    def columns(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def depth(self) -> int:
        return self.x.shape[2] * self.window.taps

    @cached_property
    def is_long(self) -> bool:
        """Whether one running sum could drift by 1e-4, as over many equal terms. It is then made in stretches."""
        return self.depth > 4608

    @cached_property
    def stretch(self) -> int:
        return max(1024, 1 << self.depth.bit_length() // 2)

    @cached_property
    def is_matrix(self) -> bool:
        return self.window == Window((1, 1)) and self.size == self.x.shape[3:]

    @cached_property
    def by_lines(self) -> bool:
        few = self.x.shape[2] <= FEW_CHANNELS and self.x.stride(2) != 1
        return few and self.window.kernel[1] > 1 and self.window.dilation[1] == 1

    @cached_property
    def run(self) -> int:
        return self.window.kernel[1] if self.by_lines else self.x.shape[2]

    @cached_property
    def runs(self) -> int:
        return self.depth // self.run

    def padded_depth(self, width: int, step: int) -> int:
        """Each run is padded to whole vectors, and the row to whole steps."""
        return round_up(self.runs * round_up(self.run, width) + self.shortcut_depth, step)

    @cached_property
    def shortcut_depth(self) -> int:
        return self.shortcut.x.shape[1] if self.shortcut else 0

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return tuple(filter(None, (self.x, self.weights, self.gate, self.shortcut.x if self.shortcut else None)))

    @cached_property
    def per_row(self) -> list[Tensor]:
        """The output, then the epilogue's operands that differ from row to row."""
        output, *operands = self.epilogue.tensors()
        return [output, *(tensor for tensor in operands if tensor.stride(1))]

    @cached_property
    def traffic(self) -> int:
        return sum(tensor.bytes for tensor in (self.x, *self.per_row))

    @cached_property
    def simple_steps(self) -> int:
        """What the epilogue's work on a value comes to."""
        return sum(4 if re.search("sigmoid|silu|gelu", step.code) else 1 for step in self.epilogue.steps)

    @property
    def matrix(self) -> Tensor:
        """x as [groups, positions, channels]."""
        return self.x.merge([0], [1, 3, 4], [2])

    def is_stored_as(self, dtype: str) -> bool:
        return self.x.dtype == dtype and self.gate is None

    def has_plain_runs(self, dtype: str) -> bool:
        """Whether a core may read a run through a pointer, as values of this type."""
        return not self.by_lines and self.is_stored_as(dtype) and self.x.has_neighbours(2)

    def has_whole_pieces(self) -> bool:
        """Whether 16-bit runs can be moved (before any gate), 16 aligned bytes at a time."""
        alike = self.dtype != "f32" and all(x.dtype == self.dtype for x in (self.x, self.gate or self.x))
        return alike and not self.by_lines and Vectors.of(self.x, 2, 8).are_whole

    def loader(self, writer: BodyWriter, width: int) -> dict[str, Any]:
        """What `kernels/gemm/loader.cl` needs to fetch `width` values of a run at a time."""
        values: dict[str, Any] = {"product": self, "width": width, "padded_run": round_up(self.run, width)}
        values["gate"] = self.gate and writer.bind("gate", self.gate.merge([0], [1, 3, 4], [2]), 2, width)
        values["shortcut"] = self.shortcut and writer.bind("shortcut", self.shortcut.x, 1, width)
        if self.is_matrix:
            return values | {"x": writer.bind("source", self.matrix, 2, width)}
        if self.by_lines:
            line = writer.bind("source", self.x, 4, width, anywhere=True)
            return values | {"x": line, "cell": writer.bind("source", self.x) if width > 1 else line}
        return values | {"x": writer.bind("source", self.x, 2, width)}

    def pack(
        self,
        draft: Draft,
        columns: tuple[int, ...],
        depth: tuple[int, ...],
        order: tuple[int, ...],
        dtype: str,
        width: int = 1,
        parts: tuple[str, ...] = ("",),
    ) -> Tensor:
        """The weights as [groups, *columns, *depth, parts], columns and depth split into digits, laid out in `order`.

        Each part is a function that `prepare/pack.cl` applies. An `order` may leave out the axis of a single part.
        """
        runs = ([2, 3], [4]) if self.by_lines else ([3, 4], [2])
        once = self.weights.storage.role == "staging"
        shape = (self.groups, *columns, *depth, len(parts))
        packed = Tensor.new("packed weights", "constant" if once else "arena", shape, dtype, order)
        last = len(shape) - 1
        for number, part in enumerate(parts):
            matrix = packed.slice(last, range(number, number + 1)).merge(
                [0], range(1, 1 + len(columns)), range(1 + len(columns), last)
            )
            own = slice(self.depth if self.shortcut else None)
            pack(draft, self.weights.merge([0], [1], *runs), matrix, round_up(self.run, width), part, own)
            if self.shortcut:
                rest = self.shortcut.weights.merge([], [0], [], [1])
                pack(draft, rest, matrix, self.shortcut_depth, part, slice(self.depth, None))
        return packed.merge(*([axis] for axis in range(last)))
