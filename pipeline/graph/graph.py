"""The network as nodes over named values."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from pipeline.description.model import Options
from pipeline.layers.kind import Params, Shape


@dataclass(frozen=True)
class Node:
    """One layer, and those that rewrites merged into it. `name` is the value it makes: that of its last layer."""

    name: str
    kind: str
    params: Params
    inputs: tuple[str, ...]
    shape: Shape
    tensors: Mapping[str, str] = field(default_factory=dict)
    options: Options = field(default_factory=Options)
    layers: tuple[str, ...] = ()
    folded: "Node | None" = None  # a batch norm that is folded into the weights
    shortcut: "Node | None" = None  # a 1×1 convolution of a second input, whose products join the same sums
    epilogue: tuple["Node", ...] = ()  # element-wise layers, in order; each reads the result so far as RUNNING
    sparse: bool = False  # whether many values of its input are likely to be 0
    unfused: str = ""  # why it was not merged into the node before it

    def reads(self) -> Iterator[str]:
        yield from self.inputs
        yield from (name for step in self.epilogue for name in step.inputs if name != RUNNING)

    def as_step(self, running: str) -> "Node":
        return replace(self, inputs=tuple(RUNNING if name == running else name for name in self.inputs))


RUNNING = ""  # no layer has this name


@dataclass(frozen=True)
class Port:
    """An array that the caller hands over or gets back."""

    name: str
    value: str
    shape: Shape  # in N, C, H, W order
    layout: str = "nchw"
    dtype: str = "f32"  # an input may also be f16, bf16 or u8

    @property
    def array_shape(self) -> Shape:
        return (self.shape[0], *self.shape[2:], self.shape[1]) if self.layout == "nhwc" else self.shape


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Port, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Port, ...]

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {port.value: port.shape for port in self.inputs} | {node.name: node.shape for node in self.nodes}

    @cached_property
    def readers(self) -> Counter[str]:
        """How many times each value is read, counting the caller's reading of an output."""
        reads = Counter(name for node in self.nodes for name in node.reads())
        return reads + Counter(port.value for port in self.outputs)

    @cached_property
    def pooled(self) -> set[str]:
        """The values whose global average is taken by a node that may join chains."""
        return {n.inputs[0] for n in self.nodes if n.kind == "global_avg_pool" and "chains" in n.options.fusions}


def obstacle(graph: Graph, before: Node, after: Node, fusion: str, shared: bool = False) -> str:
    """Why two nodes cannot be merged, or nothing. The value between them may have other readers only if `shared`."""
    if fusion not in before.options.fusions & after.options.fusions:
        return f"the {fusion} fusion is switched off"
    if not shared and graph.readers[before.name] > after.inputs.count(before.name):
        return f"{before.name} has another reader"
    if (before.options.layout, before.options.dtype) != (after.options.layout, after.options.dtype):
        return f"{before.name} has another layout or type"
    return ""
