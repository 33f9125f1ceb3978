"""Which neighbouring nodes run as one kernel, strip by strip, and how such a chain is configured."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from pipeline.graph.graph import Graph, Node, obstacle
from pipeline.operators.chain import Stage, chain, in_scratch, lines_read
from pipeline.operators.families import configure
from pipeline.operators.operator import Choice, Chooser, Draft, Operator
from pipeline.operators.target import Target
from pipeline.operators.tensor import ITEM_BYTES, Tensor, divide_up

LONGEST = 3
APART = Choice("apart")
_CPU_SCRATCH = 448 * 1024  # leaves room in a second-level cache for the weights


def find_chains(graph: Graph, target: Target, chooser: Chooser) -> Iterator[tuple[Node, ...]]:
    """All the nodes in order, most of them alone."""
    nodes, start = graph.nodes, 0
    while start < len(nodes):
        length = 1
        while length < LONGEST and start + length < len(nodes) and _links(graph, *nodes[start + length - 1 :][:2]):
            length += 1
        runs = [nodes[start : start + count] for count in range(length, 1, -1)]
        worthwhile = (run for run in runs if _is_pattern(run) and _choose(run, target, chooser) != APART)
        found = next(worthwhile, nodes[start : start + 1])
        yield found
        start += len(found)


def _links(graph: Graph, before: Node, after: Node) -> bool:
    return (
        all(map(_works_by_lines, (before, after)))
        and after.inputs == (before.name,)
        and not obstacle(graph, before, after, "chains")
    )


def _works_by_lines(node: Node) -> bool:
    if len(node.shape) != 4 or node.options.layout not in ("auto", "nhwc"):
        return False
    if node.kind == "dense":
        return node.params["axis"] == 1
    return node.kind in ("conv", "depthwise_conv", "max_pool") and node.params.get("method", "auto") == "auto"


def _role(node: Node) -> str:
    if node.kind == "max_pool" or node.params.get("groups", 1) == node.shape[1] > 1:
        return "window"
    return "point" if node.kind == "dense" or node.params["window"].taps == 1 else "dense window"


def _is_pattern(nodes: Sequence[Node]) -> bool:
    """A wide tensor is made and at once used up: an inverted residual, an MLP, or a first layer and what follows."""
    roles = tuple(map(_role, nodes))
    if roles == ("point", "point"):
        return nodes[0].shape[1] > 2 * nodes[1].shape[1]
    if roles[0] == "dense window" and nodes[0].params["window"].stride == (1, 1):  # left to Winograd
        return False
    return roles[1:] in (("window", "point"), ("window",)) or roles == ("window", "point")


def _link_dtype(node: Node, target: Target) -> str:
    return "f32" if target.is_cpu and node.options.dtype == "f16" else node.options.dtype


def _lines(nodes: Sequence[Node], strip: int) -> list[int]:
    """How many lines of each node's result one strip needs."""
    lines = [strip]
    for before, after in reversed(list(pairwise(nodes))):
        lines.insert(0, lines_read(after.params.get("window"), lines[0], before.shape[2]))
    return lines


def _line_bytes(node: Node, target: Target) -> int:
    return node.shape[1] * node.shape[3] * ITEM_BYTES[_link_dtype(node, target)]


def _config_id(nodes: Sequence[Node]) -> str:
    stages = (f"{node.kind}:{'x'.join(map(str, node.shape))}:{node.params.get('window', '')}" for node in nodes)
    return f"chain {nodes[0].options.dtype} " + " ".join(stage.replace(" ", "") for stage in stages)


def _choose(nodes: Sequence[Node], target: Target, chooser: Chooser) -> Choice:
    images, _, height, _ = nodes[-1].shape
    room = min(_CPU_SCRATCH, target.local_bytes // 2) if target.is_cpu else target.local_bytes // 2 - 1024

    def scratch(strip: int) -> int:
        return sum(
            count * _line_bytes(node, target) for count, node in zip(_lines(nodes, strip), nodes[:-1], strict=False)
        )

    def cost(strip: int) -> float:
        """As a multiple of the least work: lines computed twice, idle units, and weights read again for each strip."""
        strips = divide_up(height, strip)
        repeated = sum(lines * strips / node.shape[2] for lines, node in zip(_lines(nodes, strip), nodes, strict=True))
        idle = divide_up(images * strips, target.units) * target.units / (images * strips)
        return repeated / len(nodes) * idle * (1 + 4 / (strip * nodes[-1].shape[3]))

    even = {divide_up(height, count) for count in range(1, height + 1)}
    strips = sorted((strip for strip in even if scratch(strip) <= room), key=lambda strip: (cost(strip), strip))[:3]
    candidates = [Choice("chain", "", (strip,), target.group) for strip in strips]
    layers = [layer for node in nodes for layer in node.layers]
    link = max(math.prod(node.shape) * ITEM_BYTES[node.options.dtype] for node in nodes[:-1])
    pays = target.is_cpu and bool(strips) and cost(strips[0]) < (1.3 if link > 2**23 else 1.15) and link > 2**19
    return chooser.choose(_config_id(nodes), [*candidates, APART] if pays else [APART, *candidates], layers)


def lower_chain(
    nodes: Sequence[Node], operands: Mapping[str, Tensor], output: Tensor, target: Target, chooser: Chooser
) -> Operator:
    choice = chooser.decisions[_config_id(nodes)].chosen
    (strip,), images, operands = choice.tile, output.shape[0], dict(operands)
    calls = images * divide_up(output.shape[2], strip)
    stages, parts = [], []
    for node, lines in zip(nodes, _lines(nodes, strip), strict=True):
        link, line = None, node.shape[1] * node.shape[3]
        if node is not nodes[-1]:
            whole = Tensor.new(node.name, "arena", node.shape, _link_dtype(node, target), (0, 2, 3, 1))
            link = operands[node.name] = in_scratch(whole, lines * line)
        parts.append(configure(Draft(node, operands, link or output, target, chooser, lines, calls)))
        (body,) = parts[-1].launches
        stages.append(Stage(body, node.shape[2], link, line, node.params.get("window")))
    return replace(
        parts[-1],
        kind=" → ".join(node.kind for node in nodes),
        layers=tuple(layer for node in nodes for layer in node.layers),
        config_id=_config_id(nodes),
        choice=choice,
        prepare=tuple(body for part in parts for body in part.prepare),
        launches=(chain(target, stages, images, strip),),
        flops=sum(part.flops for part in parts),
        unfused=parts[0].unfused,
    )
