"""How a chain's work is cut up, and what each way is expected to cost.

One work-group makes a `strip` of lines of one image, in a `slab` of the last node's channels (0: all of them).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

from pipeline.graph.graph import Node
from pipeline.layers.kind import Shape
from pipeline.operators.chain import lines_read
from pipeline.operators.gemm.product import FEW_CHANNELS
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, divide_up, round_up

_CPU_SCRATCH = 448 * 1024  # leaves room in a second-level cache for the weights


def is_channelwise(node: Node, channels: int) -> bool:
    return node.kind == "max_pool" or node.params.get("groups", 1) == node.shape[1] == channels > 1


def link_dtype(node: Node, target: Target) -> str:
    return "f32" if target.is_cpu and node.options.dtype == "f16" else node.options.dtype


@dataclass(frozen=True)
class Cut:
    nodes: Sequence[Node]
    source: Shape  # of the first node's input
    target: Target
    strip: int
    slab: int

    @cached_property
    def lines(self) -> list[int]:
        """Of each node's result, for one strip."""
        lines = [self.strip]
        for before, after in reversed(list(pairwise(self.nodes))):
            lines.insert(0, lines_read(after.params.get("window"), lines[0], before.shape[2]))
        return lines

    @cached_property
    def slabs(self) -> list[int]:
        """For each node. A node that mixes channels needs all of those before it."""
        slabs = [self.slab]
        for before, after in reversed(list(pairwise(self.nodes))):
            slabs.insert(0, slabs[0] if is_channelwise(after, before.shape[1]) else 0)
        return slabs

    @property
    def strips(self) -> int:
        return self.source[0] * divide_up(self.nodes[-1].shape[2], self.strip)

    @property
    def tiles(self) -> int:
        return self.strips * divide_up(self.nodes[-1].shape[1], self.slab or self.nodes[-1].shape[1])

    @cached_property
    def scratch(self) -> int:
        links = zip(self.nodes[:-1], self.lines, self.slabs, strict=False)
        return sum(
            lines * node.shape[3] * (slab or node.shape[1]) * ITEM_BYTES[link_dtype(node, self.target)]
            for node, lines, slab in links
        )

    @cached_property
    def cycles(self) -> float:
        target, busy = self.target, 0.0
        sources = (self.source, *(node.shape for node in self.nodes))
        for node, source, lines, slab in zip(self.nodes, sources, self.lines, self.slabs, strict=False):
            busy += _computing(node, source, lines * node.shape[3], slab or node.shape[1], target)
        waves = divide_up(self.tiles, target.units)
        moving = _moving(self.source, self.nodes[0], target) + _moving(None, self.nodes[-1], target)
        if target.is_cpu:
            return waves * (busy + 500) + moving
        if self.source[1] <= FEW_CHANNELS and "resident" not in target.features:
            busy *= 2  # alone, a first layer has quicker ways to gather its rows
        waiting = len(self.nodes) * (700 if "resident" in target.features else 2000 / min(waves, 2))
        return max(waves * (busy + waiting), moving) + _launching(target)


def cuts(nodes: Sequence[Node], source: Shape, target: Target) -> list[Cut]:
    """Those that fit, the cheapest first."""
    _, channels, height, _ = nodes[-1].shape
    room = min(_CPU_SCRATCH, target.local_bytes // 2) if target.is_cpu else target.local_bytes // 2 - 2048
    strips = {divide_up(height, count) for count in range(1, min(height, 256) + 1)} | {1}
    sizes = (48, 64, 96, 128) if target.is_cpu else (16, 32, 48, 64, 96, 128, 192)
    sources = (source, *(node.shape for node in nodes))
    grouped = any(
        n.params.get("groups", 1) > 1 and not is_channelwise(n, s[1]) for n, s in zip(nodes, sources, strict=False)
    )
    slabs = [0, *(slab for slab in sizes if slab < channels and not grouped)]
    found = (Cut(nodes, source, target, strip, slab) for strip, slab in product(sorted(strips), slabs))
    return sorted((cut for cut in found if cut.scratch <= room), key=lambda cut: cut.cycles)


def cycles_apart(nodes: Sequence[Node], source: Shape, target: Target) -> float:
    total = 0.0
    for node, before in zip(nodes, (source, *(node.shape for node in nodes)), strict=False):
        rows = math.prod(node.shape) // node.shape[1]
        computing = _computing(node, before, rows, node.shape[1], target) / target.units
        moving = _moving(before, node, target) + _moving(None, node, target)
        total += (computing + moving if target.is_cpu else max(computing, moving) + 700) + _launching(target)
    return total


def _computing(node: Node, source: Shape, rows: int, columns: int, target: Target) -> float:
    """One unit's cycles for some positions and channels of a node, with those that fetch its weights."""
    taps = node.params["window"].taps if "window" in node.params else 1
    item = ITEM_BYTES[node.options.dtype]
    if is_channelwise(node, source[1]):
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
