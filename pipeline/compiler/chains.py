"""Which neighbouring nodes run as one kernel, strip by strip, and how such a chain is configured."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from pipeline.compiler.strips import Cut, cuts, cycles_apart, is_channelwise, link_dtype
from pipeline.graph.graph import Graph, Node, obstacle
from pipeline.layers.kind import Shape
from pipeline.operators.chain import Stage, chain, image_link
from pipeline.operators.families import configure
from pipeline.operators.operator import Choice, Chooser, Draft, Operator
from pipeline.operators.target import Target
from pipeline.operators.tensor import Tensor

APART = Choice("apart")
# A wide tensor is made and at once used up: an inverted residual or a part of it, an MLP, a first layer and the next.
_PATTERNS = {
    ("mix", "window", "mix"),
    ("mix", "window"),
    ("window", "mix"),
    ("mix", "mix"),
}


def find_chains(graph: Graph, target: Target, chooser: Chooser) -> Iterator[tuple[Node, ...]]:
    """All the nodes in order, most of them alone."""
    nodes, start = graph.nodes, 0
    known: dict[str, tuple[list[Choice], float]] = {}

    def weigh(run: Sequence[Node]) -> tuple[list[Choice], float]:
        """The ways to cut a run, and the cycles that the best one saves."""
        if not _is_chain(graph, run):
            return [], 0.0
        source = graph.shapes[run[0].inputs[0]]
        if (name := _config_id(run, source)) not in known:
            best = cuts(run, source, target)[:6]
            saved = cycles_apart(run, source, target) - best[0].cycles if best else 0.0
            known[name] = [Choice("chain", "", (cut.strip, cut.slab), target.group) for cut in best], saved
        return known[name]

    while start < len(nodes):
        found = nodes[start : start + 1]
        for count in (3, 2):
            run = nodes[start : start + count]
            choices, saved = weigh(run) if len(run) == count else ([], 0.0)
            if not choices:
                continue
            rivals = [nodes[start + 1 : start + 3], *[run[:2]] * (count == 3)]
            pays = saved > max(0.0, *(weigh(rival)[1] for rival in rivals))
            layers = [layer for node in run for layer in node.layers]
            name = _config_id(run, graph.shapes[run[0].inputs[0]])
            if chooser.choose(name, [*choices, APART] if pays else [APART, *choices], layers) != APART:
                found = run
                break
        yield found
        start += len(found)


def _is_chain(graph: Graph, nodes: Sequence[Node]) -> bool:
    if not all(map(_works_by_lines, nodes)):
        return False
    if any(
        after.inputs != (before.name,) or obstacle(graph, before, after, "chains") for before, after in pairwise(nodes)
    ):
        return False
    roles = tuple("window" if is_channelwise(node, graph.shapes[node.inputs[0]][1]) else "mix" for node in nodes)
    for node, role in zip(nodes, roles, strict=True):
        # A convolution with a real window is left to Winograd and the larger tiles, unless it is a first layer.
        has_window = role == "mix" and "window" in node.params and node.params["window"].taps > 1
        if has_window and (node is not nodes[0] or graph.shapes[node.inputs[0]][1] > 4):
            return False
    if roles == ("mix", "mix"):
        return nodes[0].shape[1] > 2 * nodes[1].shape[1] or nodes[1].shape[2:] == (1, 1)
    return roles in _PATTERNS


def _works_by_lines(node: Node) -> bool:
    if len(node.shape) != 4 or node.options.layout not in ("auto", "nhwc"):
        return False
    if node.kind == "dense":
        return node.params["axis"] == 1
    return node.kind in ("conv", "depthwise_conv", "max_pool") and node.params.get("method", "auto") == "auto"


def _config_id(nodes: Sequence[Node], source: Shape) -> str:
    stages = (f"{node.kind}:{'x'.join(map(str, node.shape))}:{node.params.get('window', '')}" for node in nodes)
    words = (
        "chain",
        nodes[0].options.dtype,
        "x".join(map(str, source)),
        *stages,
        "portable" * nodes[0].options.portable,
    )
    return " ".join(word.replace(" ", "") for word in words if word)


def lower_chain(
    nodes: Sequence[Node], operands: Mapping[str, Tensor], output: Tensor, target: Target, chooser: Chooser
) -> Operator:
    source, operands = operands[nodes[0].inputs[0]].shape, dict(operands)
    choice = chooser.decisions[_config_id(nodes, source)].chosen
    cut = Cut(nodes, source, target, *choice.tile)
    stages, parts = [], []
    for node, lines, slab in zip(nodes, cut.lines, cut.slabs, strict=True):
        link, line = None, (slab or node.shape[1]) * node.shape[3]
        if node is not nodes[-1]:
            link = operands[node.name] = image_link(node.name, node.shape, link_dtype(node, target), lines, slab)
        parts.append(configure(Draft(node, operands, link or output, target, chooser, lines, cut.strips, slab)))
        (body,) = parts[-1].launches
        stages.append(Stage(body, node.shape[2], link, line, node.params.get("window"), slab))
    return replace(
        parts[-1],
        kind=" → ".join(node.kind for node in nodes),
        layers=tuple(layer for node in nodes for layer in node.layers),
        config_id=_config_id(nodes, source),
        choice=choice,
        prepare=tuple(body for part in parts for body in part.prepare),
        launches=(chain(target, stages, source[0], cut.strip, cut.tiles // cut.strips),),
        flops=sum(part.flops for part in parts),
        unfused=parts[0].unfused,
    )
