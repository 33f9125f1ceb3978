"""The cycles of 16-bit work on NVIDIA's GPUs, fitted to some 700 timings on an H100, with an error of about 16%."""

import math

from pipeline.compiler.cuts import Cut, Part, role
from pipeline.graph.graph import Graph, Node
from pipeline.layers.kind import Shape
from pipeline.operators import banded
from pipeline.operators.gemm.interleaving import run_length
from pipeline.operators.gemm.product import FEW_CHANNELS
from pipeline.operators.gemm.timing import soft_max
from pipeline.operators.target import Target
from pipeline.operators.tensor import divide_up, round_up

_LAUNCH, _MEMORY = 7000, 0.084  # cycles for a launch, and for a byte of each multiprocessor's share of the traffic
RESIDENT_LAUNCH = 2600
_STEP_CYCLES = {"silu": 6, "gelu": 8, "gelu_tanh": 14, "sigmoid": 14, "hard_swish": 6, "relu": 0, "relu6": 1}


class _InChain:
    """A multiprocessor's cycles in a chain."""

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
    """A launch's cycles, given a multiprocessor's and the bytes that all of them move."""
    return soft_max(busy, moved * _MEMORY / target.units) + _LAUNCH


def in_chain(cut: Cut) -> float:
    busy, crowd = _tile(cut), cut.crowd or 2
    depth = sum(source.channels for node, source, _ in cut.steps if role(node, source.shape) == "mix")
    waiting = _InChain.wait * len(cut.nodes) + _InChain.depth * depth
    if "resident" in cut.target.features:  # no other work-group hides a wait
        return cut.waves * (busy + waiting + 1000) + RESIDENT_LAUNCH
    rounds = (divide_up(cut.waves, crowd) + cut.waves / crowd) / 2
    moved = cut.reads * _input_bytes(cut.source) + 2 * math.prod(cut.nodes[-1].shape)
    return launched(rounds * (crowd * busy + waiting), moved, cut.target) + _InChain.start


def _input_bytes(shape: Shape) -> int:
    """A first layer reads the caller's float32."""
    return math.prod(shape) * (4 if shape[1] <= FEW_CHANNELS else 2)


def _tile(cut: Cut) -> float:
    first, last = cut.parts[0], cut.parts[-1]
    leaving = last.channels * (_InChain.drain * cut.drains + _InChain.means * cut.means) + _InChain.run * bool(cut.slab)
    entering = 2 * first.channels * (_InChain.fetch if cut.crowd else _InChain.gather) + _InChain.run * bool(first.slab)
    busy = _InChain.tile + last.pixels * leaving + sum(_stage(cut, *step) for step in cut.steps)
    busy += cut.reads * first.pixels * (_InChain.interleave if cut.interleaves else entering)
    if len(cut.nodes) == 3 and cut.reads:
        busy *= 1.15 + cut.nodes[1].shape[1] * (first.channels + last.channels) * _InChain.three
    return busy


def _stage(cut: Cut, node: Node, source: Part, part: Part) -> float:
    kind, window = role(node, source.shape), node.params.get("window")
    values = (part.pixels if kind == "mean" else round_up(part.pixels, 16)) * part.channels
    busy = values * step_cycles(node) * _InChain.step
    if kind == "mix":
        depth = source.channels // node.params.get("groups", 1)
        if window and window.taps > 1:
            depth = window.kernel[0] * run_length(window, "f16") * (1 if cut.crowd else 4)
        weights = 2 * depth * part.channels * (_InChain.weight if part.pixels >= 16 else _InChain.lone_weight)
        return busy + values * (round_up(depth, 16) * _InChain.product + _InChain.result) + weights
    if not window:
        return busy + values * _InChain.norm
    is_linked = (source is not cut.parts[0] or cut.crowd) and (part is not cut.parts[-1] or cut.drains)
    sizes = part.lines, part.shape[3], part.channels
    if is_linked and node.kind != "max_pool" and banded.pays(window, *sizes):
        return busy + _InChain.banded * banded.least_cycles(window, *sizes, cut.registers)
    return busy + values * (window.taps * _InChain.tap + window.stride[0] * _InChain.cell)


def alone(graph: Graph, node: Node, source: Shape, target: Target) -> float:
    kind, window, values = role(node, source), node.params.get("window"), math.prod(node.shape)
    each, waiting = _Alone.norm, _Alone.wait
    if kind == "mix":
        axis, inputs = node.params.get("axis", 1), node.inputs[: 2 if node.shortcut else 1]
        channels = sum(graph.shapes[name][axis] for name in inputs) // node.params.get("groups", 1)
        depth = channels * (window.taps if window else 1)
        each = depth * (_Alone.first_layer if source[axis] <= FEW_CHANNELS else _Alone.product) + _Alone.result
        waiting += depth * _Alone.depth
    elif window:
        each = window.taps * _Alone.tap + window.stride[0] * _Alone.cell
    others = sum(math.prod(graph.shapes[name]) for name in list(node.reads())[1:])
    moved = _input_bytes(source) + 2 * (others + values)
    return launched(values * (each + step_cycles(node) * _Alone.step) / target.units + waiting, moved, target)
