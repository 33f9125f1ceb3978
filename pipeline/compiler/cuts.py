"""How a chain's work is cut into strips, and what each way is expected to cost.

One work-group makes a `strip` of lines of one image, in a `slab` of the last node's channels (0: all of them). A chain
with a `crowd` is staged: it first brings its input into local memory, and that many work-groups share a multiprocessor.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pipeline.graph.graph import Node
from pipeline.layers.kind import Shape
from pipeline.operators import banded
from pipeline.operators.chain import lines_read, pixel_stride
from pipeline.operators.gemm.interleaving import line_length, run_length
from pipeline.operators.gemm.product import FEW_CHANNELS
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, divide_up, round_up

_CPU_SCRATCH = 448 * 1024  # leaves room in a second-level cache for the weights
_STEP_CYCLES = {"silu": 6, "gelu": 8, "gelu_tanh": 14, "sigmoid": 14, "hard_swish": 6, "relu": 0, "relu6": 1}  # for 128
RATES = dict(
    fetch=1 / 35,
    interleave=0.3,
    product=1 / 1000,
    result=3 / 128,
    step=1 / 128,
    weight=1 / 45,
    banded=1.0,
    pool=1 / 128,
    norm=14 / 128,
    drain=1 / 50,
    means=0.02,
    wait=1100,
    tile=100,
    memory=1 / 14,
    launch=7000,
)


def role(node: Node, source: Shape) -> str:
    if node.kind == "max_pool" or node.params.get("groups", 1) == node.shape[1] == source[1] > 1:
        return "window"
    return {"layer_norm": "norm", "global_avg_pool": "mean"}.get(node.kind, "mix")


def link_dtype(node: Node, target: Target) -> str:
    return "f32" if target.is_cpu and node.options.dtype == "f16" else node.options.dtype


class Part(NamedTuple):
    """What one work-group computes of a node, or reads of the chain's input."""

    shape: Shape
    lines: int
    slab: int

    @property
    def pixels(self) -> int:
        return self.lines * self.shape[3]

    @property
    def channels(self) -> int:
        return self.slab or self.shape[1]


@dataclass(frozen=True)
class Cut:
    nodes: Sequence[Node]
    source: Shape  # of the first node's input
    target: Target
    means: bool  # whether it also leaves each strip's means
    strip: int
    slab: int
    crowd: int

    @cached_property
    def parts(self) -> list[Part]:
        """Of the input, then of each node. A node that mixes channels needs all of those before it."""
        parts = [Part(self.nodes[-1].shape, self.strip, self.slab)]
        for node, source in reversed(list(zip(self.nodes, self._sources, strict=True))):
            lines = lines_read(node.params.get("window"), parts[0].lines, source[2])
            parts.insert(0, Part(source, lines, parts[0].slab * (role(node, source) == "window")))
        return parts

    @property
    def strips(self) -> int:
        return divide_up(self.nodes[-1].shape[2], self.strip)

    @property
    def slabs(self) -> int:
        return divide_up(self.nodes[-1].shape[1], self.parts[-1].channels)

    @property
    def interleaves(self) -> bool:
        return bool(self.crowd) and self.source[1] <= FEW_CHANNELS

    @property
    def drains(self) -> bool:
        """Whether the last node's result passes through local memory too."""
        last = self.nodes[-1]
        is_banded = last.kind != "max_pool" and role(last, self._sources[-1]) == "window" and last.shape[1] % 8 == 0
        return self.means or (bool(self.crowd) and is_banded)

    @property
    def registers(self) -> int:
        return min(128, 256 // (self.crowd or 2) // 8 * 8)

    @cached_property
    def scratch(self) -> int:
        first, dtype = self.nodes[0], link_dtype(self.nodes[0], self.target)
        held = self.parts[0 if self.crowd and not self.interleaves else 1 : None if self.drains else -1]
        values = sum(part.pixels * pixel_stride(self.target, part.channels, dtype) for part in held)
        if self.interleaves:
            window = first.params["window"]
            values += lines_read(window, self.parts[1].lines, 2**31) * line_length(window, first.shape[3], dtype)
        return values * ITEM_BYTES[dtype]

    @property
    def fits(self) -> bool:
        room = self.target.local_bytes // max(2, self.crowd)
        return self.scratch <= (min(_CPU_SCRATCH, room) if self.target.is_cpu else room - 2048)

    @cached_property
    def cycles(self) -> float:
        target, waves = self.target, divide_up(self.source[0] * self.strips * self.slabs, self.target.units)
        if self.crowd:
            return self._staged_cycles(waves)
        busy = sum(
            _computing(node, source.shape, part.pixels, part.channels, target) for node, source, part in self._steps
        )
        moving = _moving(self.source, self.nodes[0], target) + _moving(None, self.nodes[-1], target)
        if role(self.nodes[0], self.source) == "mean":  # it reads only the means of strips
            moving = 0
        if target.is_cpu:
            return waves * (busy + 500) + moving
        if self.source[1] <= FEW_CHANNELS and "resident" not in target.features:
            busy *= 2  # alone, a first layer has quicker ways to gather its rows
        waiting = (len(self.nodes) + self.means / 2) * (700 if "resident" in target.features else 2000 / min(waves, 2))
        return max(waves * (busy + waiting), moving) + _launching(target)

    def _staged_cycles(self, waves: int) -> float:
        R, first = RATES, self.parts[0]
        busy = first.pixels * (R["interleave"] if self.interleaves else 2 * first.channels * R["fetch"]) + R["tile"]
        for node, source, part in self._steps:
            values, kind = round_up(part.pixels, 16) * part.channels, role(node, source.shape)
            busy += values * sum(_STEP_CYCLES.get(step.kind, 2) for step in node.epilogue) * R["step"]
            if kind == "mix":
                depth = source.channels
                if self.interleaves and source is first:
                    depth = node.params["window"].kernel[0] * run_length(node.params["window"], "f16")
                busy += (
                    values * (round_up(depth, 16) * R["product"] + R["result"])
                    + 2 * depth * part.channels * R["weight"]
                )
            elif kind == "norm":
                busy += values * R["norm"]
            elif node.kind == "max_pool":
                busy += values * (node.params["window"].taps + 6) * R["pool"]
            else:
                busy += R["banded"] * banded.least_cycles(
                    node.params["window"], part.lines, part.shape[3], part.channels, self.registers
                )
        busy += (
            self.parts[-1].pixels * self.parts[-1].channels * (2 * R["drain"] * self.drains + R["means"] * self.means)
        )
        waiting = (len(self.nodes) + 1) * R["wait"] / min(waves, self.crowd) ** 1.5
        size = math.prod(self.source) * (4 if self.interleaves else 2) + 2 * math.prod(self.nodes[-1].shape)
        moving = size * R["memory"] / self.target.units
        return ((waves * (busy + waiting)) ** 3 + moving**3) ** (1 / 3) + _launching(self.target)

    @property
    def _sources(self) -> list[Shape]:
        return [self.source, *(node.shape for node in self.nodes[:-1])]

    @property
    def _steps(self) -> Iterator[tuple[Node, Part, Part]]:
        return zip(self.nodes, self.parts, self.parts[1:], strict=False)


def cycles_apart(cut: Cut) -> float:
    """Of the same nodes, each as an operator of its own. Finding the means then takes one more."""
    target, last = cut.target, cut.nodes[-1]
    total = cut.means * (_moving(None, last, target) + _launching(target))
    for node, source, _ in cut._steps:
        computing = _computing(node, source.shape, math.prod(node.shape) // node.shape[1], node.shape[1], target)
        moving = _moving(source.shape, node, target) + _moving(None, node, target)
        if node.kind == "global_avg_pool":  # the chain before has been credited with it
            moving = 0
        if source.shape[1] <= FEW_CHANNELS and "ptx" in target.features and "resident" not in target.features:
            computing *= 3
        computing /= target.units
        total += (computing + moving if target.is_cpu else max(computing, moving) + 700) + _launching(target)
    return total


def _computing(node: Node, source: Shape, rows: int, columns: int, target: Target) -> float:
    """One unit's cycles for some positions and channels of a node, with those that fetch its weights."""
    taps = node.params["window"].taps if "window" in node.params else 1
    item = ITEM_BYTES[node.options.dtype]
    if role(node, source) != "mix":
        return rows * round_up(columns, 16) * ((taps + 4) / 14 if target.is_cpu else (1.8 * taps + 12) / 100)
    depth = taps * source[1] // node.params.get("groups", 1)
    if target.is_cpu:
        narrow = 1 + 4 / columns
        return (
            (rows + 3) * round_up(columns, 16) * (depth * narrow / (32 if node.options.dtype == "bf16" else 16) + 0.3)
        )
    each = 1 / 80 if "ptx" not in target.features else 1 / 130 if item == 4 else 1 / 700
    multiplying = round_up(rows, 16) * round_up(columns, 8) * (round_up(depth, 32) * each + 0.08)
    return multiplying + (rows + columns) * depth * item / 50


def _moving(source: Shape | None, node: Node, target: Target) -> float:
    """Cycles to read a node's input, or else to write its result."""
    size = math.prod(source or node.shape) * ITEM_BYTES[node.options.dtype]
    if not target.is_cpu:
        return size / (10 * target.units)
    return size / target.units / (6 if size > 2**23 else 24 if size > 2**19 else 100)


def _launching(target: Target) -> float:
    return 1000 if target.is_cpu else 2600 if "resident" in target.features else 5000
