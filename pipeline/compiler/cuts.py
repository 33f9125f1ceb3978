"""How a chain's work is cut into strips.

One work-group makes a `strip` of lines of one image, in a `slab` of the last node's channels (0: all of them). A chain
with a `crowd` is staged: it first brings its input into local memory, and that many work-groups share a multiprocessor.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pipeline.graph.graph import Graph, Node
from pipeline.layers.kind import Shape
from pipeline.operators.chain import lines_read, pixel_stride
from pipeline.operators.gemm.interleaving import line_length
from pipeline.operators.gemm.product import FEW_CHANNELS
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, divide_up, round_up

_BAND_LINES = 28  # enough that the lines computed twice, between bands, cost little
_CPU_SCRATCH = 200 * 1024  # leaves room in a second-level cache for the weights


def leaves_means(graph: Graph, last: Node, target: Target) -> bool:
    """Whether a chain that ends in this node also leaves the mean of each strip, for a global pool to finish."""
    return last.name in graph.pooled and target.pairs_up(last.options.dtype) and last.shape[1] % 8 == 0


def role(node: Node, source: Shape) -> str:
    if node.kind == "max_pool" or node.params.get("groups", 1) == node.shape[1] == source[1] > 1:
        return "window"
    return {"layer_norm": "norm", "global_avg_pool": "mean"}.get(node.kind, "mix")


def link_dtype(node: Node, target: Target) -> str:
    return node.options.dtype if not target.is_cpu or target.multiplies(node.options.dtype) else "f32"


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
    def shared_lines(self) -> int:
        """The first node's lines that two neighbouring strips both read."""
        window = self.nodes[1].params.get("window") if self.nodes[1:] else None
        return min(max(window.span(0) - window.stride[0], 0), self.parts[1].lines) if window else 0

    @cached_property
    def band(self) -> int:
        """The strips that one work-group makes in a row. On a CPU it keeps their shared lines."""
        if not (self.target.is_cpu and self.shared_lines and self.strips > 1):
            return 1
        strips, units = self.source[0] * self.strips, self.target.units
        wanted = divide_up(strips * self.strip, _BAND_LINES)
        return divide_up(strips, round_up(wanted, units // math.gcd(units, self.slabs)))

    @property
    def waves(self) -> int:
        bands = divide_up(self.source[0] * self.strips, self.band)
        return divide_up(bands * self.slabs, self.target.units) * self.band

    @property
    def reads(self) -> bool:
        """Whether it reads its whole input: a global pool reads only the means that the chain before has left."""
        return self.nodes[0].kind != "global_avg_pool"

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

    @property
    def _sources(self) -> list[Shape]:
        return [self.source, *(node.shape for node in self.nodes[:-1])]

    @property
    def steps(self) -> Iterator[tuple[Node, Part, Part]]:
        return zip(self.nodes, self.parts, self.parts[1:], strict=False)
