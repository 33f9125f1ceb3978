"""Tensors as views of storage. Layouts, slices and broadcasts are all ways of choosing strides."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from pipeline.errors import ModelError
from pipeline.layers.kind import Array, Shape, show

ITEM_BYTES = {"f32": 4, "f16": 2, "bf16": 2, "u8": 1, "i32": 4}
MAX_ELEMENTS = 2**31 - 2**24  # kernels index with int, and a tile may reach a little past the end

Role = Literal[
    "arena",  # an activation or a workspace, placed by lifetime
    "input",
    "output",
    "constant",  # lasts as long as the pipeline
    "staging",  # lasts while one operator is prepared
    "scratch",  # a work-group's local memory, between the stages of a chain
]


@dataclass(frozen=True, eq=False)
class Storage:
    name: str
    role: Role
    size: int  # bytes
    content: str | Array | None = None  # what is uploaded to it: the name of a stored tensor, or a table


class Mode(NamedTuple):
    size: int
    stride: int


Axis = tuple[Mode, ...]  # outermost first, like the digits of a coordinate; none for an axis of size 1


def divide_up(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return divide_up(count, multiple) * multiple


def require_indexable(name: str, shape: Shape) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise ModelError(f"{name} would be {show(shape)}: a tensor holds at most {MAX_ELEMENTS:,} values")


def coalesce(modes: Iterable[tuple[int, int]]) -> Axis:
    merged: list[Mode] = []
    for size, stride in modes:
        if merged and merged[-1].stride == size * stride:
            merged[-1] = Mode(merged[-1].size * size, stride)
        elif size > 1:
            merged.append(Mode(size, stride))
    return tuple(merged)


@dataclass(frozen=True)
class Tensor:
    """An axis has several modes where it is blocked, or merged from axes that do not follow each other in memory."""

    storage: Storage
    dtype: str
    axes: tuple[Axis, ...]
    offset: int = 0  # in elements

    @classmethod
    def new(
        cls,
        name: str,
        role: Role,
        shape: Shape,
        dtype: str = "f32",
        order: Sequence[int] | None = None,
        content: str | Array | None = None,
    ) -> "Tensor":
        """A tensor that fills a storage of its own. `order` lists the axes from outermost to innermost."""
        require_indexable(name, shape)
        axes: list[Axis] = [()] * len(shape)
        stride = 1
        for axis in reversed(order or range(len(shape))):
            axes[axis] = coalesce([(shape[axis], stride)])
            stride *= shape[axis]
        return cls(Storage(name, role, stride * ITEM_BYTES[dtype], content), dtype, tuple(axes))

    @classmethod
    def table(cls, values: Array, role: Role = "staging") -> "Tensor":
        """Numbers worked out from shapes, for a kernel to look up."""
        dtype, kind = ("i32", np.int32) if values.dtype.kind == "i" else ("f32", np.float32)
        return cls.new("table", role, values.shape, dtype, content=np.ascontiguousarray(values, kind))

    @classmethod
    def zeros(cls, count: int, dtype: str) -> "Tensor":
        return cls.new("zeros", "constant", (count,), dtype, content=np.zeros(count * ITEM_BYTES[dtype], np.uint8))

    @cached_property
    def shape(self) -> Shape:
        return tuple(math.prod(mode.size for mode in axis) for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        """What reading it once moves: a broadcast value counts once."""
        return math.prod(mode.size for axis in self.axes for mode in axis if mode.stride) * ITEM_BYTES[self.dtype]

    @property
    def order(self) -> tuple[int, ...]:
        """The axes from outermost to innermost in memory; those that have no extent there come first."""
        return tuple(sorted(range(len(self.axes)), key=lambda axis: -(abs(self.stride(axis)) or math.inf)))

    @property
    def is_plain(self) -> bool:
        return all(len(axis) <= 1 for axis in self.axes)

    @property
    def layout(self) -> str:
        if not self.is_plain:
            return "blocked"
        rank = len(self.axes)
        spread = [axis for axis in self.order if self.axes[axis]]
        if spread == sorted(spread):
            return "nchw" if rank == 4 else "plain"
        return "nhwc" if rank == 4 and spread == [axis for axis in (0, 2, 3, 1) if axis in spread] else "permuted"

    def stride(self, axis: int) -> int:
        """The distance between neighbours along an axis."""
        return self.axes[axis][-1].stride if self.axes[axis] else 0

    def has_neighbours(self, axis: int) -> bool:
        """Whether the values along an axis follow each other in memory. Those of a broadcast axis do not."""
        return all(mode.stride == 1 for mode in self.axes[axis])

    def offsets(self, axis: int) -> Array:
        """Where each position along an axis is, counted from the first."""
        offsets = np.zeros(1, int)
        for size, stride in self.axes[axis]:
            offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
        return offsets

    def permute(self, *order: int) -> "Tensor":
        return replace(self, axes=tuple(self.axes[axis] for axis in order))

    def merge(self, *groups: Iterable[int]) -> "Tensor":
        """One axis for each group of axes; an empty group makes an axis of size 1."""
        return replace(
            self, axes=tuple(coalesce(mode for axis in group for mode in self.axes[axis]) for group in groups)
        )

    def try_reshape(self, shape: Shape) -> "Tensor | None":
        modes, axes = list(self.merge(range(len(self.axes))).axes[0]), []
        for wanted in reversed(shape):
            axis: list[Mode] = []
            while wanted > 1:
                size, stride = modes.pop()
                taken = min(size, wanted)
                if max(size, wanted) % taken:
                    return None
                if taken < size:
                    modes.append(Mode(size // taken, stride * taken))
                axis.insert(0, Mode(taken, stride))
                wanted //= taken
            axes.append(tuple(axis))
        return replace(self, axes=tuple(reversed(axes)))

    def reshape(self, *shape: int) -> "Tensor":
        """For reshapes that always have a view: those that merge whole axes or split plain ones."""
        view = self.try_reshape(shape)
        assert view is not None, f"{self.axes} has no view of shape {shape}"
        return view

    def slice(self, axis: int, cells: range) -> "Tensor":
        assert len(self.axes[axis]) <= 1, "only a plain axis can be sliced"
        stride = self.stride(axis)
        axes = (*self.axes[:axis], coalesce([(len(cells), stride * cells.step)]), *self.axes[axis + 1 :])
        return replace(self, axes=axes, offset=self.offset + cells.start * stride)

    def broadcast(self, shape: Shape) -> "Tensor":
        return replace(
            self, axes=tuple(axis or coalesce([(size, 0)]) for axis, size in zip(self.axes, shape, strict=True))
        )

    def spread(self, axes: Sequence[int], shape: Shape) -> "Tensor":
        """Lay this tensor's axes along the given axes of a shape, and repeat it over the others."""
        return self.merge(*([axes.index(axis)] if axis in axes else [] for axis in range(len(shape)))).broadcast(shape)
