"""On Hopper, two pointwise products with a wide tensor between them run as one kernel, after an optional layer norm.

That is an MLP, or the end of one bottleneck with the start of the next: there the wide tensor is stored as well.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from pipeline.compiler.fitted_costs import launched, step_cycles
from pipeline.graph.graph import Graph, Node, obstacle
from pipeline.layers.window import Window
from pipeline.operators.gemm.pair import Sizes
from pipeline.operators.operator import Choice
from pipeline.operators.target import Target


def summed_axis(node: Node) -> int | None:
    """None unless the node is a product of a plain matrix."""
    if node.kind == "conv" and len(node.shape) == 4 and (len(node.inputs) == 1 or node.shortcut):
        plain = (node.params["window"], node.params["groups"], node.params["method"]) == (Window((1, 1)), 1, "auto")
        return 1 if plain else None
    return node.params["axis"] if node.kind == "dense" else None


def can_join(graph: Graph, nodes: Sequence[Node], target: Target) -> bool:
    if len(nodes) < 2 or "wgmma" not in target.features or "resident" in target.features:
        return False
    *norms, first, second = nodes
    axis, options = summed_axis(first), first.options
    if axis is None or axis != summed_axis(second) or options.layout != "auto" or not target.pairs_up(options.dtype):
        return False
    if any(after.inputs != (before.name,) for before, after in pairwise(nodes)):
        return False
    if any(n.kind != "layer_norm" or n.params["axes"] != (axis,) or obstacle(graph, n, first, "chains") for n in norms):
        return False
    only_later_readers = list(second.reads()).count(first.name) == 1 and all(
        p.value != first.name for p in graph.outputs
    )
    sizes = sizes_of(graph, nodes)
    widens = sizes.middle >= 2 * max(sizes.depth // len(first.inputs), sizes.columns) or first.shortcut
    return only_later_readers and bool(widens) and not obstacle(graph, first, second, "chains", shared=True)


def sizes_of(graph: Graph, nodes: Sequence[Node]) -> Sizes:
    *_, first, second = nodes
    axis = summed_axis(first)
    assert axis is not None
    depth, middle = sum(graph.shapes[name][axis] for name in first.inputs), first.shape[axis]
    residuals = len(list(first.reads())) - len(first.inputs)
    return Sizes(math.prod(first.shape) // middle, depth, middle, second.shape[axis], residuals)


def weigh(graph: Graph, nodes: Sequence[Node], target: Target) -> list[tuple[float, Choice]]:
    """The best ways to run them, with the cycles of each."""
    sizes, kept = sizes_of(graph, nodes), graph.readers[nodes[-2].name] > 1
    moved = 2 * sizes.rows * (sizes.depth + sizes.columns + sizes.middle * (sizes.residuals + kept))
    each_result = step_cycles(nodes[-2])
    timed = [
        (launched(sizes.cycles(target, choice, each_result), moved, target), choice) for choice in sizes.choices(target)
    ]
    return sorted(timed, key=lambda each: each[0])[:6]
