"""Chains that run strip by strip, with the tensors between their nodes in local memory."""

from collections.abc import Sequence
from itertools import pairwise, product

from pipeline.compiler.costs import cycles_of
from pipeline.compiler.cuts import Cut, leaves_means, role
from pipeline.graph.graph import Graph, Node, obstacle
from pipeline.operators import banded
from pipeline.operators.gemm.interleaving import can_interleave
from pipeline.operators.gemm.product import FEW_CHANNELS
from pipeline.operators.operator import Choice
from pipeline.operators.target import Target
from pipeline.operators.tensor import divide_up

# A wide tensor is made and at once used up: an inverted residual or a part of it, an MLP, a first layer and the next.
_PATTERNS = {("mix", "window", "mix"), ("mix", "window"), ("window", "mix"), ("mix", "mix")}
# In 16 bits on NVIDIA's GPUs, also: a layer norm beside a product, a squeeze-and-excite, and staged single layers.
_TENSOR_CORE_PATTERNS = {
    ("norm", "mix"),
    ("mix", "norm"),
    ("mean", "mix", "mix"),
    ("mean", "mix"),
    ("window",),
    ("mix",),
}


def can_join(graph: Graph, nodes: Sequence[Node], target: Target) -> bool:
    if not all(map(_works_by_lines, nodes)) or "chains" not in nodes[0].options.fusions:
        return False
    if any(
        after.inputs != (before.name,) or obstacle(graph, before, after, "chains") for before, after in pairwise(nodes)
    ):
        return False
    roles = tuple(role(node, graph.shapes[node.inputs[0]]) for node in nodes)
    is_first_layer = graph.shapes[nodes[0].inputs[0]][1] <= FEW_CHANNELS
    for node, each in zip(nodes, roles, strict=True):
        # A convolution with a real window is left to Winograd and the larger tiles, unless it is a first layer.
        has_window = each == "mix" and "window" in node.params and node.params["window"].taps > 1
        if has_window and not (node is nodes[0] and is_first_layer):
            return False
    if roles == ("mix", "mix"):
        return nodes[0].shape[1] > 2 * nodes[1].shape[1] or nodes[1].shape[2:] == (1, 1)
    if roles in _TENSOR_CORE_PATTERNS and target.pairs_up(nodes[0].options.dtype):
        if roles[0] == "norm":
            return "resident" in target.features
        return nodes[0].shape[1] % 8 == 0 and (roles[0] != "mix" or is_first_layer) and nodes[0].kind != "max_pool"
    return roles in _PATTERNS


def _works_by_lines(node: Node) -> bool:
    if node.shortcut or len(node.shape) != 4 or node.options.layout not in ("auto", "nhwc"):
        return False
    if node.kind in ("dense", "layer_norm"):
        return node.params.get("axes", (node.params.get("axis"),)) == (1,)
    kinds = ("conv", "depthwise_conv", "max_pool", "global_avg_pool")
    return node.kind in kinds and node.params.get("method", "auto") == "auto"


def cut_of(graph: Graph, nodes: Sequence[Node], target: Target, tile: tuple[int, ...]) -> Cut:
    return Cut(nodes, graph.shapes[nodes[0].inputs[0]], target, leaves_means(graph, nodes[-1], target), *tile)


def weigh(graph: Graph, nodes: Sequence[Node], target: Target) -> list[tuple[float, Choice]]:
    """The best ways to cut them, with the cycles of each."""
    _, channels, height, _ = nodes[-1].shape
    sources = [graph.shapes[node.inputs[0]] for node in nodes]
    heights = sorted({divide_up(height, count) for count in range(1, min(height, 256) + 1)} | {1})
    sizes = (48, 64, 96, 128) if target.is_cpu else (16, 32, 48, 64, 96, 128, 192)
    whole = nodes[-1].kind == "layer_norm" or any(
        node.params.get("groups", 1) > 1 and role(node, source) == "mix"
        for node, source in zip(nodes, sources, strict=True)
    )
    slabs = [0, *(slab for slab in sizes if slab < channels and not whole)]
    crowds = ((1,) if "resident" in target.features else (2, 3)) if _can_stage(nodes[0], sources[0][1], target) else ()
    cuts = [cut_of(graph, nodes, target, tile) for tile in product(heights, slabs, crowds + (0,) * (len(nodes) > 1))]
    timed = sorted(((cycles_of(cut), cut) for cut in cuts if cut.fits), key=lambda each: each[0])
    best = (
        each
        for crowd in (0, *crowds)
        for each in [each for each in timed if each[1].crowd == crowd][: 4 if crowds else 6]
    )
    return [(cycles, Choice("chain", "", (cut.strip, cut.slab, cut.crowd), target.group)) for cycles, cut in best]


def _can_stage(node: Node, channels: int, target: Target) -> bool:
    if not target.pairs_up(node.options.dtype) or node.kind not in ("conv", "depthwise_conv", "dense"):
        return False
    if node.kind == "dense":
        return channels % 8 == 0
    window, groups = node.params["window"], node.params["groups"]
    if channels % 8 == 0:
        return len(node.inputs) == 1 and (groups == 1 or banded.suits(window))
    return node.kind == "conv" and can_interleave(window, channels, groups, node.options.dtype)
