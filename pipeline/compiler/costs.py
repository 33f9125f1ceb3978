"""How many cycles some nodes are expected to take, as a chain of strips or apart. Only shapes and the target count."""

import math
from collections.abc import Sequence

from pipeline.compiler import fitted_costs
from pipeline.compiler.cuts import Cut, leaves_means, role
from pipeline.graph.graph import Graph, Node
from pipeline.layers.kind import Shape
from pipeline.operators.gemm.product import FEW_CHANNELS
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, round_up


def _is_fitted(node: Node, target: Target) -> bool:
    return target.pairs_up(node.options.dtype) and "resident" not in target.features


def cycles_of(cut: Cut) -> float:
    target, first, last, waves = cut.target, cut.nodes[0], cut.nodes[-1], cut.waves
    if cut.crowd or _is_fitted(first, target):
        return fitted_costs.in_chain(cut)
    busy = sum(_computing(node, source.shape, part.pixels, part.channels, target) for node, source, part in cut.steps)
    moving = _moving(cut.source, first, target) * cut.reads + _moving(None, last, target)
    if target.is_cpu:
        made, kept = cut.parts[1], cut.shared_lines * cut.parts[1].shape[3] * (cut.band - 1) // cut.band
        busy -= _computing(first, cut.source, made.pixels, made.channels, target)
        busy += _computing(first, cut.source, made.pixels - kept, made.channels, target) + kept * made.channels / 8
        return waves * (busy + 500) + moving
    if cut.source[1] <= FEW_CHANNELS and (waves > 2 or "resident" not in target.features):
        busy *= 2  # alone, a first layer has quicker ways to gather its rows
    waiting = (len(cut.nodes) + cut.means / 2) * (700 if "resident" in target.features else 2000 / min(waves, 2))
    return max(waves * (busy + waiting), moving) + _launching(target)


def cycles_apart(graph: Graph, nodes: Sequence[Node], target: Target) -> float:
    """Each node as an operator of its own. Finding the means that a chain would leave then takes one more."""
    last, total = nodes[-1], 0.0
    if leaves_means(graph, last, target):
        total = _moving(None, last, target) + _launching(target)
    for node in nodes:
        source = graph.shapes[node.inputs[0]]
        if node.kind == "global_avg_pool":  # the chain before has been credited with reading its input
            source = node.shape
        if _is_fitted(node, target):
            total += fitted_costs.alone(graph, node, source, target)
            continue
        rows = math.prod(node.shape) // node.shape[1]
        computing = _computing(node, source, rows, node.shape[1], target) / target.units
        moving = _moving(source, node, target) + _moving(None, node, target)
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
        narrow, at_once = 1 + 4 / columns, 32 if target.multiplies(node.options.dtype) else 16
        return (rows + 3) * round_up(columns, 16) * (depth * narrow / at_once + 0.3)
    each = 1 / 80 if "ptx" not in target.features else 1 / 130 if item == 4 else 1 / 700
    multiplying = round_up(rows, 16) * round_up(columns, 8) * (round_up(depth, 32) * each + 0.08)
    return multiplying + (rows + columns) * depth * item / 50


def _moving(source: Shape | None, node: Node, target: Target) -> float:
    """Cycles to read a node's input, or else to write its result."""
    size = math.prod(source or node.shape) * ITEM_BYTES[node.options.dtype]
    # On a CPU even a small tensor is slow to move, since part of it is in another core's cache.
    return size / target.units / (8 if target.is_cpu else 10)


def _launching(target: Target) -> float:
    return 1000 if target.is_cpu else fitted_costs.RESIDENT_LAUNCH if "resident" in target.features else 5000
