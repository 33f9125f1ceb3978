"""On Hopper, a first layer of stride 2 and the 3×3 max pool after it run as one kernel, with nothing stored between.

A choice's `tile` is the pooled lines in a strip, and the work-groups that share a multiprocessor.
"""

from collections.abc import Sequence

from pipeline.compiler.fitted_costs import launched
from pipeline.graph.graph import Graph, Node, obstacle
from pipeline.operators.chain import lines_read
from pipeline.operators.gemm import stem
from pipeline.operators.gemm.interleaving import can_interleave, line_length, run_length
from pipeline.operators.gemm.warp_groups import groups_per_unit
from pipeline.operators.operator import Choice
from pipeline.operators.target import Target
from pipeline.operators.tensor import divide_up, round_up


def can_join(graph: Graph, nodes: Sequence[Node], target: Target) -> bool:
    if [node.kind for node in nodes] != ["conv", "max_pool"] or target.features & {"wgmma", "resident"} != {"wgmma"}:
        return False
    conv, pool = nodes
    window, pooling, dtype = conv.params["window"], pool.params["window"], conv.options.dtype
    plain = (len(conv.shape), conv.options.layout, conv.params["method"], conv.shape[1] % 2) == (4, "auto", "auto", 0)
    if not (plain and target.pairs_up(dtype) and window.stride[1] == 2 and run_length(window, dtype) % 16 == 0):
        return False
    if (pooling.kernel, pooling.stride, pooling.dilation, pooling.pad[:2]) != ((3, 3), (2, 2), (1, 1), (1, 1)):
        return False
    if pool.inputs != (conv.name,) or pool.epilogue or any(port.value == pool.name for port in graph.outputs):
        return False
    channels = graph.shapes[conv.inputs[0]][1]
    return can_interleave(window, channels, conv.params["groups"], dtype) and not obstacle(graph, conv, pool, "chains")


def weigh(graph: Graph, nodes: Sequence[Node], target: Target) -> list[tuple[float, Choice]]:
    """The best heights of a strip, with the cycles of each."""
    conv, pool = nodes
    window, (images, channels, lines, across) = conv.params["window"], pool.shape
    pixels, steps = round_up(2 * across, 8), window.kernel[0] * run_length(window, "f16") // 16
    registers, length, timed = 4 * steps + 3 * pixels // 4 + 28, line_length(window, conv.shape[3], "f16"), []
    for strip in sorted({divide_up(lines, count) for count in range(1, lines + 1)}):
        staged = lines_read(window, 2 * strip + 1, 2**31) * length
        if pixels <= 256 and (crowd := groups_per_unit(target, stem.THREADS, registers, 2 * staged + 384)):
            each = divide_up(images * divide_up(lines, strip) * divide_up(channels, stem.CHANNELS), target.units)
            multiplying = (2 * strip + 1) * steps * pixels / 2
            waiting = 3000 + staged / 5 + (2 * strip + 1) * 5 * pixels
            cycles = max(each * multiplying, divide_up(each, crowd) * (multiplying + waiting)) + waiting
            timed.append((launched(cycles, 0, target), Choice("stem", "", (strip, crowd), stem.THREADS)))
    return sorted(timed, key=lambda each: each[0])[:6]
