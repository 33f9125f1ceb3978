"""How many cycles some nodes are expected to take, as a chain of strips or apart. Only shapes and the target count."""

import math
from collections.abc import Sequence

from pipeline.compiler.cuts import Cut, Part, leaves_means, role
from pipeline.graph.graph import Graph, Node
from pipeline.layers.kind import Shape
from pipeline.operators import banded
from pipeline.operators.gemm.interleaving import run_length
from pipeline.operators.gemm.product import FEW_CHANNELS
from pipeline.operators.gemm.timing import soft_max
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, divide_up, round_up

_STEP_CYCLES = {"silu": 6, "gelu": 8, "gelu_tanh": 14, "sigmoid": 14, "hard_swish": 6, "relu": 0, "relu6": 1}


class _InChain:
    """A multiprocessor's cycles in a 16-bit chain, fitted to some 700 timings on an H100, with an error of 16%."""

    start, tile, wait = 3400, 180, 190  # for a launch, a tile, and each of its nodes
    depth = 4.9  # waiting, for each value of a product's depth
    fetch, gather = 0.021, 0.026  # for a byte of the input, staged or not
    weight, lone_weight = 0.007, 0.02  # for a byte of the weights, and for one that only a few rows use
    interleave = 0.31  # for a pixel
    run = 1.2  # for each pixel that is read or written only in part
    product, tap = 0.0014, 0.0048  # for a multiplication on tensor cores, and outside them
    result, cell, norm = 0.03, 0.15, 0.2  # for a value of a product, of a window (for each stride), and of a norm
    step, drain, means = 0.0027, 0.13, 0.1  # for a value
    three = 6e-6  # the share that each weight adds to three nodes, which leave each warp few rows to hide its wait
    banded = 0.72  # times that core's own estimate


class _Alone:
    """The same for operators of their own."""

    wait, depth = 4000, 5
    product, first_layer, tap = 0.00054, 0.0044, 0.017
    result, cell, norm, step = 0.091, 0.052, 0.02, 0.014


def step_cycles(node: Node) -> int:
    """What a multiprocessor spends on 128 values in a node's epilogue."""
    return sum(_STEP_CYCLES.get(step.kind, 2) for step in node.epilogue)


def launched(busy: float, moved: float, target: Target) -> float:
    """A launch on an NVIDIA GPU, given a multiprocessor's cycles and the bytes that all of them move."""
    return soft_max(busy, moved * 0.084 / target.units) + 7000


def _is_measured(node: Node, target: Target) -> bool:
    """Whether the finer model applies."""
    return target.pairs_up(node.options.dtype) and "resident" not in target.features


def cycles_of(cut: Cut) -> float:
    target, first, last = cut.target, cut.nodes[0], cut.nodes[-1]
    waves = divide_up(cut.source[0] * cut.strips * cut.slabs, target.units)
    reads = math.prod(cut.source) * (first.kind != "global_avg_pool")  # that reads only the means of strips
    if cut.crowd or _is_measured(first, target):
        busy, crowd = _tile_cycles(cut), cut.crowd or 2
        rounds = (divide_up(waves, crowd) + waves / crowd) / 2
        waiting = _InChain.wait * len(cut.nodes) + _InChain.depth * sum(
            source.channels for node, source, _ in cut.steps if role(node, source.shape) == "mix"
        )
        moved = reads * (4 if cut.source[1] <= FEW_CHANNELS else 2) + 2 * math.prod(last.shape)
        if "resident" in target.features:
            return waves * (busy + waiting + 1000) + _launching(target)
        return launched(rounds * (crowd * busy + waiting), moved, target) + _InChain.start
    busy = sum(_computing(node, source.shape, part.pixels, part.channels, target) for node, source, part in cut.steps)
    moving = _moving(cut.source, first, target) * bool(reads) + _moving(None, last, target)
    if target.is_cpu:
        return waves * (busy + 500) + moving
    if cut.source[1] <= FEW_CHANNELS and (waves > 2 or "resident" not in target.features):
        busy *= 2  # alone, a first layer has quicker ways to gather its rows
    waiting = (len(cut.nodes) + cut.means / 2) * (700 if "resident" in target.features else 2000 / min(waves, 2))
    return max(waves * (busy + waiting), moving) + _launching(target)


def _tile_cycles(cut: Cut) -> float:
    first, last = cut.parts[0], cut.parts[-1]
    busy = _InChain.tile + last.pixels * (
        last.channels * (_InChain.drain * cut.drains + _InChain.means * cut.means) + _InChain.run * bool(cut.slab)
    )
    if cut.interleaves:
        busy += first.pixels * _InChain.interleave
    elif cut.nodes[0].kind != "global_avg_pool":
        busy += first.pixels * (
            first.channels * 2 * (_InChain.fetch if cut.crowd else _InChain.gather) + _InChain.run * bool(first.slab)
        )
    busy += sum(_stage_cycles(cut, *step) for step in cut.steps)
    if len(cut.nodes) == 3 and cut.nodes[0].kind != "global_avg_pool":
        busy *= 1.15 + cut.nodes[1].shape[1] * (first.channels + last.channels) * _InChain.three
    return busy


def _stage_cycles(cut: Cut, node: Node, source: Part, part: Part) -> float:
    kind, window = role(node, source.shape), node.params.get("window")
    values = (part.pixels if kind == "mean" else round_up(part.pixels, 16)) * part.channels
    busy = values * step_cycles(node) * _InChain.step
    if kind == "mix":
        depth = source.channels // node.params.get("groups", 1)
        if window and window.taps > 1:
            depth = window.kernel[0] * run_length(window, "f16") * (1 if cut.crowd else 4)
        return (
            busy
            + values * (round_up(depth, 16) * _InChain.product + _InChain.result)
            + 2 * depth * part.channels * (_InChain.weight if part.pixels >= 16 else _InChain.lone_weight)
        )
    if not window:
        return busy + values * _InChain.norm
    is_linked = (source is not cut.parts[0] or cut.crowd) and (part is not cut.parts[-1] or cut.drains)
    sizes = part.lines, part.shape[3], part.channels
    if is_linked and node.kind != "max_pool" and banded.pays(window, *sizes):
        return busy + _InChain.banded * banded.least_cycles(window, *sizes, cut.registers)
    return busy + values * (window.taps * _InChain.tap + window.stride[0] * _InChain.cell)


def cycles_apart(graph: Graph, nodes: Sequence[Node], target: Target) -> float:
    """Each node as an operator of its own. Finding the means that a chain would leave then takes one more."""
    last, total = nodes[-1], 0.0
    if leaves_means(graph, last, target):
        total = _moving(None, last, target) + _launching(target)
    for node in nodes:
        source = graph.shapes[node.inputs[0]]
        if node.kind == "global_avg_pool":  # the chain before has been credited with reading its input
            source = node.shape
        if _is_measured(node, target):
            total += _measured_alone(graph, node, source, target)
            continue
        computing = (
            _computing(node, source, math.prod(node.shape) // node.shape[1], node.shape[1], target) / target.units
        )
        moving = _moving(source, node, target) + _moving(None, node, target)
        total += (computing + moving if target.is_cpu else max(computing, moving) + 700) + _launching(target)
    return total


def _measured_alone(graph: Graph, node: Node, source: Shape, target: Target) -> float:
    kind, window, values = role(node, source), node.params.get("window"), math.prod(node.shape)
    each, waiting = _Alone.norm, _Alone.wait
    if kind == "mix":
        axis, inputs = node.params.get("axis", 1), node.inputs[: 2 if node.shortcut else 1]
        depth = (
            sum(graph.shapes[name][axis] for name in inputs)
            // node.params.get("groups", 1)
            * (window.taps if window else 1)
        )
        each = depth * (_Alone.first_layer if source[axis] <= FEW_CHANNELS else _Alone.product) + _Alone.result
        waiting += depth * _Alone.depth
    elif window:
        each = window.taps * _Alone.tap + window.stride[0] * _Alone.cell
    others = sum(math.prod(graph.shapes[name]) for name in list(node.reads())[1:])
    moved = 2 * (math.prod(source) * (2 if source[1] <= FEW_CHANNELS else 1) + others + values)
    return launched(values * (each + step_cycles(node) * _Alone.step) / target.units + waiting, moved, target)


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
